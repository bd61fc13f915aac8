import { adminQuery, sharedDatabase } from '@pool/testbed';
import { text as readText } from 'node:stream/consumers';
import { setImmediate, setTimeout } from 'node:timers/promises';
import copyStreams from 'pg-copy-streams';
import Cursor from 'pg-cursor';
import { expect, it } from 'vitest';
import { open, value } from './setup.js';

const SCHEMA = `create table items (id int primary key, n int); create table acknowledged (id int);
  insert into items select g, g from generate_series(1, 5000) g; analyze items;
  create function meddle() returns trigger language plpgsql
    as $$ begin perform set_config('app.left', 'over', false); return new; end $$;
  create trigger meddle before insert on acknowledged for each row execute function meddle()`;
const SEEN = `concat(current_setting('app.left', true), current_setting('app.base'), current_setting('app.tenant', true))`;
const READ = `select *, ${SEEN} as seen from items where id = $1`;
const WRITE = 'insert into acknowledged values ($1)';

it.each([1, 2, 3])(
  'gives every caller its own answer on every route, amid errors, cancels and migrations (seed %i)',
  async (seed) => {
    const random = (below) => (seed = (seed * 48_271) % 2_147_483_647) % below;
    const url = await sharedDatabase('postgres');
    await adminQuery(url, SCHEMA);
    const pool = open(url, { max: 3, onConnect: (session) => session.query("set app.base = 'b'") });
    const stored = [];
    const pause = () => [() => {}, setImmediate, () => setTimeout(1)][random(3)]();
    const literal = (id) => READ.replace('$1', id);
    const first = async (result) => (await result).rows[0];

    const onClient = [
      (client, id) => first(client.query(READ, [id])),
      (client, id) => first(client.query(literal(id))),
      (client, id) => first(client.query({ name: 'read', text: READ.replace('*', 'n'), values: [id] })),
      async (client, id) => (await client.query(new Cursor(READ, [id])).read(2))[0],
      async (client, id) => {
        const copy = copyStreams.to(`copy (select row_to_json(r) from (${literal(id)}) r) to stdout`);
        return JSON.parse(await readText(client.query(copy)));
      },
    ];
    const routes = [
      (id, options) => first(pool.query(READ, [id], options)),
      (id, options) => first(pool.query(READ, [id], options)),
      async (id, options) => {
        for await (const row of pool.stream(READ, [id], options)) return row;
      },
      (id, options, key) =>
        pool.use(async ({ connection }) => {
          const inTransaction = random(2) === 0;
          await pause();
          if (inTransaction) await connection.query('begin').then(pause);
          const row = await onClient[random(onClient.length)](connection, id);
          await connection.query(WRITE, [key]);
          const commits = !inTransaction || random(2) === 0;
          if (inTransaction && commits) await connection.query('commit');
          if (commits) stored.push(key);
          return row;
        }, options),
      async (id, options, key) => {
        const row = await pool.transaction(async (tx) => {
          await pause();
          const read = await first(tx.query(READ, [id]));
          await tx.query(WRITE, [key]);
          return read;
        }, options);
        stored.push(key);
        return row;
      },
    ];
    const upsets = [
      () => expect(pool.query(READ, ['x'])).rejects.toMatchObject({ code: '22P02' }),
      () => expect(pool.query('select 1 / $1::int', [0])).rejects.toMatchObject({ code: '22012' }),
      () =>
        expect(pool.query(READ, [1], { settings: { role: 'nobody' } })).rejects.toMatchObject({
          code: '22023',
        }),
      () => expect(pool.query('select pg_sleep(5)', [], { timeoutMs: 30 })).rejects.toThrow(),
      () => pool.use((lease) => lease.query('deallocate all')),
      (key) => pool.query(WRITE, [key]).then(() => stored.push(key)),
      (key) => adminQuery(url, `alter table items add extra_${key} int`),
    ];

    let keys = 0;
    const caller = async () => {
      for (let run = 0; run < 60; run++) {
        const [id, key] = [1 + random(5000), keys++];
        const tenant = random(2) === 0 ? '' : `t${key}`;
        if (random(12) === 0) await upsets[random(upsets.length)](keys++);
        const options = tenant ? { settings: { 'app.tenant': tenant } } : undefined;
        expect(await routes[random(routes.length)](id, options, key)).toMatchObject({
          n: id,
          seen: `b${tenant}`,
        });
      }
    };
    await Promise.all(Array.from({ length: 24 }, caller));
    expect(await value(pool, 'select array(select id from acknowledged order by 1)')).toEqual(
      stored.sort((a, b) => a - b),
    );
  },
);
