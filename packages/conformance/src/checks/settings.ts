import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { sql, type CallOptions, type Pool, type Queryable } from '@pool/core';
import { onFreshPools, queued, whenBatched } from '../batches.js';
import { check, topic } from '../check.js';
import { outcome, times } from '../outcome.js';
import type { Rig } from '../rig.js';
import { RUNS_UNTIL_HOT } from '../table.js';

const AWKWARD_TENANTS = ["'); drop table users; --", 'back\\slash "quoted" ? $1 @p1', 'żółć 日本語'];
const MISTAKE = new Error('The callback gives up.');

const as = (rig: Rig, tenant: string | null) => ({ settings: { [rig.harness.tenant.setting]: tenant } });
const readText = (rig: Rig) => `select ${rig.harness.tenant.expression} as tenant`;
const tenantIn = (rows: unknown) => (rows as { tenant: string | null }[])[0]?.tenant ?? '';

async function tenantOf(rig: Rig, from: Pool | Queryable, options?: CallOptions): Promise<string> {
  return tenantIn((await from.query(readText(rig), [], options)).rows);
}

async function assertNoneLeft(rig: Rig, pool: Pool, after: string): Promise<void> {
  assert.equal(
    await pool.use((lease) => tenantOf(rig, lease)),
    '',
    `the settings of ${after} reached the next borrower`,
  );
}

/** Each way to give settings, with the tenant that a statement then sees. */
function ways(rig: Rig, pool: Pool): [string, (options?: CallOptions) => Promise<string>][] {
  return [
    ['pool.query', (options) => tenantOf(rig, pool, options)],
    ['a transaction', (options) => pool.transaction((tx) => tenantOf(rig, tx), options)],
    [
      'a transaction on a lease',
      (options) => pool.use((lease) => lease.transaction((tx) => tenantOf(rig, tx)), options),
    ],
    ...rig
      .routes()
      .map(([route, run]): ReturnType<typeof ways>[number] => [
        route,
        (options) => pool.use(async (lease) => tenantIn(await run(lease, readText(rig))), options),
      ]),
  ];
}

export const settingsChecks = topic(
  'settings',
  ['driver.queries', 'driver.session.applySettings', 'harness.tenant'],
  [
    check('they hold for one call or borrow, and stay values', [], async (rig) => {
      for (const sessionReset of ['auto', 'never'] as const) {
        const pool = rig.pool({ max: 1, sessionReset });
        for (const [way, read] of ways(rig, pool)) {
          for (const tenant of AWKWARD_TENANTS) {
            assert.equal(await read(as(rig, tenant)), tenant, `${way} has the wrong tenant`);
            await assertNoneLeft(rig, pool, way);
          }
        }
      }
    }),

    check(
      "the pool's function is read in each caller's context, and a call's own come on top",
      [],
      async (rig) => {
        const context = new AsyncLocalStorage<string>();
        const pool = rig.pool({
          max: 2,
          settings: () => ({ [rig.harness.tenant.setting]: context.getStore() }),
        });
        const calls = ways(rig, pool).flatMap(([way, read]) =>
          times(10, async (caller) => {
            const own = caller % 5 === 0 ? as(rig, 'own') : undefined;
            const seen = await context.run(`t${caller}`, read, own);
            assert.equal(seen, own ? 'own' : `t${caller}`, `${way} has the wrong tenant`);
          }),
        );
        await Promise.all(calls);
        await assertNoneLeft(rig, pool, "the pool's function");
      },
    ),

    check("a lease keeps its own through errors, rollbacks and a statement's own", [], async (rig) => {
      const table = await rig.table();
      const pool = rig.pool({ max: 1 });
      const giveUp = async (tx: Queryable) => {
        await tx.query(table.add(1));
        throw MISTAKE;
      };
      const upsets: Record<string, (lease: Queryable) => Promise<unknown>> = {
        'an error': (lease) => rig.fails('the duplicate key', lease.query(table.insert(1))),
        'a rollback': (lease) => rig.fails('the transaction', lease.transaction(giveUp)),
        'a commit': (lease) => lease.transaction((tx) => tx.query(table.add(1))),
        'a rollback to a savepoint': (lease) =>
          lease.transaction(async (tx) => {
            await rig.fails('the nested transaction', tx.transaction(giveUp));
            assert.equal(await tenantOf(rig, tx), 'a', 'the transaction has the wrong tenant');
          }),
        "a statement's own": async (lease) =>
          assert.equal(await tenantOf(rig, lease, as(rig, 'b')), 'b', 'the statement has the wrong tenant'),
      };
      for (const [what, upset] of Object.entries(upsets)) {
        const seen = await pool.use((lease) => upset(lease).then(() => tenantOf(rig, lease)), as(rig, 'a'));
        assert.equal(seen, 'a', `the lease has the wrong tenant after ${what}`);
        await assertNoneLeft(rig, pool, 'a lease');
      }
    }),

    check(
      'reads of different tenants share a batch',
      ['driver.queries.batches', 'harness.tenantViews'],
      (rig) =>
        onFreshPools(rig, async () => {
          const pool = rig.pool({ max: 1 });
          const tenants = ['a', 'b', '', 'a', '', 'c'];
          const read = async (tenant: string) =>
            tenantIn(
              (await pool.query(rig.harness.tenantViews.read, [], tenant ? as(rig, tenant) : {})).rows,
            );
          await whenBatched(pool, tenants.length, async () =>
            assert.deepEqual(
              await queued(pool, () => tenants.map(read)),
              tenants,
              'a member has the wrong tenant',
            ),
          );
          await assertNoneLeft(rig, pool, 'a batch');
        }),
    ),

    check('they cost no round trip of their own', ['driver.queries.batches', 'harness.url'], async (rig) => {
      const pool = rig.pool({ max: 1, aliveBypassWindowMs: 60_000 });
      for (let run = 0; run < RUNS_UNTIL_HOT; run++) await tenantOf(rig, pool, as(rig, 'a'));
      const before = rig.proxy.roundTrips;
      for (let run = 0; run < 10; run++) await tenantOf(rig, pool, as(rig, `t${run}`));
      const spent = rig.proxy.roundTrips - before;
      assert.ok(spent <= 11, `${spent} round trips for 10 statements`);
    }),

    check(
      'row-level security holds under load, also in deferred triggers',
      ['harness.rowSecurity', 'harness.atCommit'],
      async (rig) => {
        const { rowSecurity, tenant } = rig.harness;
        const [table, audit] = [await rig.table('tenant varchar(20)'), await rig.table('tenant varchar(20)')];
        const tenants = times(5, (at) => `t${at}`);
        await rig.outside([
          ...tenants.map((name, at) => `insert into ${audit.name} values (${10 + at}, 0, '${name}')`),
          ...[table, audit].flatMap(({ name }) => rowSecurity.protect(name)),
          // With no tenant it would count nothing, and with no role it would count for everybody.
          ...rig.harness.atCommit(table.name, `update ${audit.name} set n = n + 1`),
        ]);
        const context = new AsyncLocalStorage<string>();
        const pool = rig.pool({
          max: 4,
          settings: () => ({ role: rowSecurity.role, [tenant.setting]: context.getStore() }),
        });
        let lastId = 100;
        const insert = (name: string) => sql`insert into ${table.ref} values (${++lastId}, 0, ${name})`;
        const serve = async (name: string) => {
          await pool.query(insert(name));
          await pool.transaction((tx) => tx.query(insert(name)));
          await pool.use((lease) => lease.query(insert(name)));
          assert.ok(!(await outcome(pool.query(insert('other')))).ok, "a tenant wrote another's row");
          for (let run = 0; run < 4; run++) {
            const { rows } = await pool.query(sql`select distinct tenant from ${table.ref}`);
            assert.deepEqual(
              rows.map((row) => row.tenant),
              [name],
              "a tenant saw another's rows",
            );
          }
        };
        await Promise.all(tenants.flatMap((name) => times(20, () => context.run(name, serve, name))));
        const expected = { 1: 0, 2: 0, ...Object.fromEntries(tenants.map((_, at) => [10 + at, 60])) };
        assert.deepEqual(await audit.contents(), expected, 'a deferred trigger had the wrong tenant');
      },
    ),
  ],
);
