import type { Client, Opener, Reader } from './clients/client.js';
import {
  COMMON_TENANTS,
  endOfFirstPage,
  expectEqual,
  expectUsers,
  idFor,
  PAGE,
  POINT_READ,
  RARE_TENANT,
  USER_COLUMNS,
  USERS,
} from './dataset.js';
import { underLoad, type Work } from './measure/load.js';
import { mapValues, type Contestant } from './scenario.js';

export type Workload<C = Reader> = (client: C) => Work;

/** Sets each client to the same work. */
export function contest<C extends Reader>(
  callers: number,
  workload: Workload<C>,
  clients: Record<string, Opener<C>>,
): Record<string, Contestant> {
  return mapValues(clients, (open) => async (url) => {
    const client = await open(url);
    return underLoad(callers, { ...workload(client), stats: client.stats });
  });
}

const isRare = (n: number) => n % 20 === 19;
const pointReadWith = (column: string) => `select ${USER_COLUMNS}, ${column} from users where id = ?`;

export function pointReads(text = POINT_READ, ids = USERS): Workload {
  return (client) => {
    const read = client.statement(text);
    return {
      start: (n) => read([idFor(n, ids)]),
      finish: (answer, n) => expectUsers(client.rows(answer), idFor(n, ids)),
    };
  };
}

export function rangeReads(count: number): Workload {
  const firstId = (n: number) => idFor(n, USERS - count + 1);
  return (client) => {
    const read = client.statement(`select ${USER_COLUMNS} from users where id between ? and ? order by id`);
    return {
      start: (n) => read([firstId(n), firstId(n) + count - 1]),
      finish: (answer, n) => expectUsers(client.rows(answer), firstId(n), count),
      sampleEvery: 1,
    };
  };
}

export const neverRepeated: Workload = (client) => ({
  start: (n) => client.statement(`select ${USER_COLUMNS} from users u${n} where id = ${idFor(n)}`)([]),
  finish: (answer, n) => expectUsers(client.rows(answer), idFor(n)),
});

/** One read in 20 is another statement, which evaluates `sleep`. Only the quick ones are timed. */
export function amongSlowStatements(sleep: string): Workload {
  return (client) => {
    const quick = client.statement(POINT_READ);
    const slow = client.statement(pointReadWith(`${sleep} as slept`));
    return {
      start: (n) => (isRare(n) ? slow : quick)([idFor(n)]),
      finish: (answer, n) => expectUsers(client.rows(answer), idFor(n)),
      untimed: isRare,
      sampleEvery: 1,
    };
  };
}

/** The generic plan suits the common tenants, and scans the table for the one that is asked for once in 20. */
export const skewedReads: Workload = (client) => {
  const page = client.statement(`select id, body from events where tenant = ? order by id limit ${PAGE}`);
  const tenantFor = (n: number) => (isRare(n) ? RARE_TENANT : (n % COMMON_TENANTS) + 1);
  return {
    start: (n) => page([tenantFor(n)]),
    finish(answer, n) {
      const last = client.rows(answer)[PAGE - 1] as { id: number } | undefined;
      expectEqual(last?.id, endOfFirstPage(tenantFor(n)), 'last event');
    },
  };
};

export const inserts: Workload<Client> = (client) => {
  const insert = client.statement('insert into notes (user_id, body) values (?, ?)');
  return {
    start: (n) => insert([idFor(n), 'A short note, about as long as a comment.']),
    finish: (answer) => expectEqual(client.affected(answer), 1, 'number of inserted rows'),
  };
};

export const transactions: Workload<Client> = (client) => {
  const read = client.statement(POINT_READ);
  const credit = client.statement('update accounts set balance = balance + 1 where id = ?');
  return {
    start: (n) =>
      client.transaction(async (session) => {
        expectUsers(client.rows(await read([idFor(n)], session)), idFor(n));
        return credit([idFor(n)], session);
      }),
    finish: (answer) => expectEqual(client.affected(answer), 1, 'number of updated rows'),
  };
};

export const leasedReads: Workload<Client> = (client) => {
  const read = client.statement(POINT_READ);
  return {
    start: (n) => client.lease((session) => read([idFor(n)], session)),
    finish: (answer, n) => expectUsers(client.rows(answer), idFor(n)),
  };
};
