import type { Pool, PoolStats } from '@pool/core';

/** Runs on the pool, or on `session` if given. Typed as a method, so that any client is a `Client<unknown>`. */
export type Statement<Session, Answer> = {
  run(values: unknown[], session?: Session): PromiseLike<Answer>;
}['run'];

/** What the read workloads need of a pool. Texts have `?` for each value. */
export interface Reader<Answer = unknown> {
  statement(text: string): (values: unknown[]) => PromiseLike<Answer>;
  rows(answer: Answer): readonly unknown[];
  stats?: () => PoolStats;
}

export interface Client<Session = unknown, Answer = unknown> extends Reader<Answer> {
  statement(text: string): Statement<Session, Answer>;
  affected(answer: Answer): number | null;
  lease<T>(work: (session: Session) => PromiseLike<T>): Promise<T>;
  transaction<T>(work: (session: Session) => PromiseLike<T>): Promise<T>;
}

export type Opener<C> = (url: string) => Promise<C>;

/** The counters of a drop-in pool. A stock pool has none. */
export function statsOf(pool: object): Reader['stats'] {
  const { corePool } = pool as { corePool?: Pool };
  return corePool && (() => corePool.stats());
}

export function numbered(text: string): string {
  let position = 0;
  return text.replaceAll('?', () => `$${++position}`);
}

/** The strings that a tagged template of this text would get: the same object on every call. */
export function templateOf(text: string): TemplateStringsArray {
  const strings = text.split('?');
  return Object.freeze(Object.assign(strings, { raw: [...strings] }));
}

/** Leases and transactions, as the users of a driver's own pool write them. */
export function borrowing<S extends { query(text: string): Promise<unknown>; release(): void }>(
  acquire: () => Promise<S>,
): Pick<Client<S>, 'lease' | 'transaction'> {
  return {
    async lease(work) {
      const session = await acquire();
      try {
        return await work(session);
      } finally {
        session.release();
      }
    },
    async transaction(work) {
      const session = await acquire();
      try {
        await session.query('begin');
        const answer = await work(session);
        await session.query('commit');
        return answer;
      } finally {
        session.release(); // any error ends the benchmark, so there is nothing to roll back for
      }
    },
  };
}
