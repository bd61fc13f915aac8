import type { Borrow } from '../driver.js';

/** How a drop-in's own public methods run one statement. The program may have wrapped any of them. */
export interface ClientSteps<Client> {
  connect(done: (error: unknown, client?: Client) => void): void;
  /** `undefined` for a client of another pool, which a replaced `connect` may give. */
  borrowOf(client: Client): Borrow | undefined;
  send(client: Client, done: (error: unknown, ...results: unknown[]) => void): void;
}

/** A query on the pool itself, for a program that expects to see a client checked out for it. */
export async function queryOnClient<Client extends { release(): void }>(
  steps: ClientSteps<Client>,
): Promise<unknown[]> {
  const client = await new Promise<Client>((resolve, reject) => {
    steps.connect((error, checkedOut) => (checkedOut ? resolve(checkedOut) : reject(error)));
  });
  try {
    steps.borrowOf(client)?.limitToOneStatement();
    return await new Promise((resolve, reject) => {
      steps.send(client, (error, ...results) => (error ? reject(error) : resolve(results)));
    });
  } finally {
    client.release();
  }
}
