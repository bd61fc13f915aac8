import { adminQuery, startPgBouncer, startPgpool, startPostgres } from '@pool/testbed';
import { afterAll, beforeAll, expect, test } from 'vitest';

let primary;
beforeAll(async () => (primary = await startPostgres()));
afterAll(() => primary.stop());

test('the server has the version that POSTGRES_VERSION names', async () => {
  const [{ server_version }] = await adminQuery(primary.url, 'show server_version');
  expect(server_version).toMatch(new RegExp(`^${process.env.POSTGRES_VERSION || '\\d+'}\\.`));
});

test.each(['session', 'transaction'])('PgBouncer takes extra settings in %s mode', async (poolMode) => {
  await using bouncer = await startPgBouncer(primary.url, {
    poolMode,
    settings: { server_reset_query: '' },
    database: { connect_query: "set app.mark = 'it''s set'" },
  });
  expect(await adminQuery(bouncer.url, 'show app.mark')).toEqual([{ 'app.mark': "it's set" }]);
  const config = await adminQuery(bouncer.url.replace(/postgres$/, 'pgbouncer'), 'show config');
  expect(Object.fromEntries(config.map(({ key, value }) => [key, value]))).toMatchObject({
    pool_mode: poolMode,
    server_reset_query: '',
  });
});

test('Pgpool-II sends writes to the primary and reads to the replica', async () => {
  await using replica = await primary.startReplica();
  await using pgpool = await startPgpool(primary, [replica]);
  await adminQuery(pgpool.url, 'create table written (n int)');
  expect(await adminQuery(primary.url, 'table written')).toEqual([]);
  expect(await adminQuery(pgpool.url, "select current_setting('port')::int as port")).toEqual([
    { port: replica.port },
  ]);
}, 300_000);
