import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { createPool } from '@pool/core';
import { adminQuery, sharedDatabase } from '@pool/testbed';
import { DATABASES } from '../src/databases.js';

const ROWS = 10_000_000;
const MOST_GROWTH_BYTES = 16 * 2 ** 20;

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

function liveBytes() {
  collectGarbage();
  collectGarbage();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

const QUERIES = {
  postgres: `select generate_series(1, ${ROWS}) as n`,
  mysql: 'select a.n * 10000 + b.n + 1 as n from numbers a, numbers b where a.n < 1000',
};

test.each(['postgres', 'mysql'])(
  '%s streams 10 million rows in flat memory',
  { timeout: 300_000 },
  async (kind) => {
    const url = await sharedDatabase(kind);
    await adminQuery(url, 'create table numbers (n int primary key)');
    await adminQuery(url, `insert into numbers values ${Array.from({ length: 10_000 }, (_, n) => `(${n})`)}`);
    await using pool = createPool(await DATABASES[kind].driver(url));
    await pool.ready();

    const before = liveBytes();
    let [count, sum, most] = [0, 0, 0];
    for await (const { n } of pool.stream(QUERIES[kind])) {
      sum += Number(n);
      if (count++ % 1_000_000 === 0) most = Math.max(most, liveBytes());
    }
    expect([count, sum]).toEqual([ROWS, (ROWS * (ROWS + 1)) / 2]);
    expect(most - before).toBeLessThan(MOST_GROWTH_BYTES);
  },
);
