import { createPool } from '@pool/core';
import { sharedDatabase } from '@pool/testbed';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { pgDriver } from '../src/index.js';
import { INTEGER_PARSERS } from '../src/internals.js';

const ROWS = `select * from (values
  (1::int2, 1::int4, 1::oid, 1::int8, 1.5, 'a'),
  (-32768, -2147483648, 4294967295, -9223372036854775808, -0.5, ''),
  (32767, 2147483647, 0, 9223372036854775807, 'NaN', 'Zoë 🐘'),
  (0, null, null, null, null, null),
  (null, -7, 12, 0, 10, repeat('é', 70000))
) t (small, regular, id, big, exact, words) where $1`;

it.each([
  ["pg's own parsers", () => {}],
  ['a parser of the user for int4', (client) => client.setTypeParser(23, (text) => `#${text}`)],
  ["pg's int4 parser on numeric", (client) => client.setTypeParser(1700, pg.types.getTypeParser(23))],
])('every row is what pg makes of it, with %s', async (_, setParsers) => {
  const url = await sharedDatabase('postgres');
  const [stock, pool] = [new pg.Client(url), createPool(pgDriver(url))];
  onTestFinished(() => Promise.all([stock.end(), pool.close()]));
  await stock.connect();
  await pool.use(async ({ connection }) => {
    [stock, connection].forEach(setParsers);
    for (const rowMode of [undefined, 'array']) {
      const read = async (client) => (await client.query({ text: ROWS, values: [true], rowMode })).rows;
      expect(await read(connection)).toStrictEqual(await read(stock));
    }
  });
});

it("knows pg's own integer parsers", () => {
  expect([...INTEGER_PARSERS]).toEqual([21, 23, 26].map((oid) => [oid, pg.types.getTypeParser(oid)]));
});
