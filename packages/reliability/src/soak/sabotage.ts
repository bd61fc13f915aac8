import { setTimeout as sleep } from 'node:timers/promises';
import type { PoolOptions } from '@pool/core';
import { adminQuery } from '@pool/testbed';
import { runAll } from '../databases.js';
import type { Bank } from './bank.js';
import type { Site } from './site.js';

export interface Sabotage {
  options?: PoolOptions;
  afterRound?(site: Site, bank: Bank): unknown;
}

const retained: unknown[] = [];
const acknowledged = (bank: Bank, fromEnd: number) => bank.ledger.idsOf('acknowledged').at(-fromEnd) ?? 0;

/** Deliberate damage, to show that the invariant of the same name can fail. */
export const SABOTAGES: Record<string, Sabotage> = {
  money: {
    afterRound: ({ url }) => runAll(url, ['update accounts set balance = balance + 1 where id = 1']),
  },
  commits: {
    afterRound: ({ url }, bank) => runAll(url, [`delete from transfers where id = ${acknowledged(bank, 1)}`]),
  },
  once: {
    afterRound: ({ url }, bank) =>
      runAll(url, [`insert into transfers select * from transfers where id = ${acknowledged(bank, 2)}`]),
  },
  rollbacks: { afterRound: (_, bank) => bank.ledger.record(acknowledged(bank, 3), 'refused') },
  tenants: { options: { sessionReset: 'never' } },
  answers: { afterRound: ({ url }) => runAll(url, ["update accounts set holder = 'nobody' where id < 100"]) },
  errors: { options: { maxWaiting: 189 } },
  leases: { afterRound: ({ pool }) => pool.acquire() },
  sessions: {
    async afterRound({ database, url }) {
      void adminQuery(url, database.sleep(50)).catch(() => undefined);
      await sleep(200);
    },
  },
  heap: {
    afterRound: () => retained.push(Array.from({ length: 100_000 }, (_, id) => ({ id }))),
  },
  batches: { options: { readBatching: false } },
  cache: { options: { statementCache: false } },
};
