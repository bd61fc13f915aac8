import { describe, expect, test } from 'vitest';
import { failoverOn } from '../src/failover.js';
import { failover } from '../src/index.js';
import { scriptedDriver } from './support/scripted-driver.js';
import { bare, dbError, HANG, setUp, track, when } from './support/set-up.js';

const refused = dbError('refused');
const wrongPassword = dbError('wrong password', 'credentials');

function cluster(specs, options = {}) {
  const hosts = [];
  const adapt = (_, clock) => {
    const made = specs.map(({ readOnly = false, ...script }) => {
      const { driver, db } = scriptedDriver(clock, script);
      hosts.push(Object.assign(db, { readOnly }));
      return driver;
    });
    return failoverOn(clock, made, options);
  };
  return { ...setUp({ acquireTimeoutMs: 2000 }, {}, { adapt }), hosts };
}

describe('several hosts', () => {
  test('skips dead, silent and wrong-role hosts in time, and leaves nothing open on them', async () => {
    const specs = [{ connect: refused }, { connect: HANG }, { readOnly: true }, { isReadOnly: HANG }, {}];
    const { pool, run, hosts } = cluster(specs);
    await run(pool.query('insert a'));
    expect(hosts[4].committed).toEqual(['insert a']);
    expect(hosts.map((host) => host.open().length + host.opening.size)).toEqual([0, 0, 0, 0, 1]);
    expect(hosts[3].count('destroy')).toBe(1);
  });

  test('tries the last good host first', async () => {
    const { pool, run, hosts } = cluster([{ connect: refused }, {}]);
    await run(pool.acquire().then(() => pool.acquire()));
    expect(hosts.map((host) => host.count('connect'))).toEqual([1, 2]);
  });

  test('closes a slow connection that lost the race', async () => {
    const { pool, clock, run, hosts } = cluster([{ connect: 600, ignoresAbort: true }, {}]);
    await run(pool.acquire());
    await clock.advance(1000);
    expect(hosts[0].connections).toMatchObject([{ open: false }]);
  });

  test.each([
    ['replica', [0, 1]],
    ['any', [1, 0]],
  ])("role '%s'", async (role, open) => {
    const { pool, run, hosts } = cluster([{}, { readOnly: true }], { role });
    await run(pool.ready());
    expect(hosts.map((host) => host.open().length)).toEqual(open);
  });

  test.each([
    [wrongPassword, 'POOL_CONNECT_FAILED'],
    [refused, 'POOL_ACQUIRE_TIMEOUT'],
  ])('with a refused login on one host and %s on the other, callers get %s', async (connect, code) => {
    const { pool, failure } = cluster([{ connect: wrongPassword }, { connect }]);
    const error = await failure(pool.acquire());
    expect(error).toMatchObject({ code, cause: { errors: [wrongPassword, connect] } });
    expect(error.message).toContain(`host 1: wrong password; host 2: ${connect.message}`);
  });

  test('writes follow a promoted replica within 3 s', async () => {
    const { pool, clock, run, failure, hosts } = cluster([{}, { readOnly: true }]);
    await run(pool.query('insert a'));
    hosts[0].readOnly = true;
    await failure(pool.query('insert b'));
    const call = track(pool.query('insert c'));
    await clock.advance(500);
    hosts[1].readOnly = false;
    await clock.advance(1400);
    expect(call.state).toBe('resolved');
    expect(hosts.map((host) => host.committed)).toEqual([['insert a'], ['insert c']]);
  });

  test.each([
    ['replica', [1, 0]],
    ['primary', [0, 1]],
  ])("with role '%s', a recovered first host leaves %j open", async (role, open) => {
    const readOnly = role === 'replica';
    const { pool, clock, run, hosts } = cluster([{ connect: refused, readOnly }, { readOnly }], { role });
    await run(pool.query('select 1'));
    await clock.advance(12_000);
    hosts[0].script.connect = 0;
    await clock.advance(6000);
    await run(pool.query('select 1'));
    expect(hosts.map((host) => host.open().length)).toEqual(open);
  });

  test('refuses what it cannot join', () => {
    const { driver } = scriptedDriver();
    for (const drivers of [
      [],
      driver,
      ['postgres://a'],
      [driver, { ...driver, name: 'other' }],
      [driver, null],
    ])
      expect(() => failover(drivers)).toThrow(expect.objectContaining({ code: 'POOL_INVALID_OPTION' }));
    expect(() => failover([driver], { role: 'master' })).toThrow(/role/);
    expect(() => failover([bare(driver)], { role: 'primary' })).toThrow(/cannot tell/);
  });

  test('has just the capabilities of its hosts', () => {
    const { driver } = scriptedDriver();
    const methods = (object) =>
      Object.entries(object).flatMap(([key, member]) =>
        typeof member === 'function'
          ? key
          : typeof member === 'object'
            ? methods(member).map((name) => `${key}.${name}`)
            : [],
      );
    expect(methods(failover([driver])).sort()).toEqual(methods(driver).sort());
    expect(methods(failover([bare(driver)])).sort()).toEqual(['close', 'connect', 'validate']);
  });
});

describe('a primary that turns read-only', () => {
  test.each([
    ['pool.query', (pool) => pool.query('insert a')],
    ['a transaction', (pool) => pool.transaction((tx) => tx.query('insert a'))],
  ])('loses all of its connections after a write by %s', async (_, write) => {
    const { pool, db, run, fill, failure, evictions } = setUp();
    await fill(3);
    await run(pool.query('insert first'));
    db.readOnly = true;
    expect(await failure(write(pool))).toMatchObject({ kind: 'read-only' });
    expect(evictions).toEqual(['read-only', 'read-only', 'read-only']);
  });

  test('is not reconnected to for every refused write', async () => {
    const { pool, clock, db, fill, failure } = setUp();
    await fill(1);
    db.readOnly = true;
    for (let round = 0; round < 100; round++) await failure(clock.io(30).then(() => pool.query('insert a')));
    expect(db.count('connect')).toBeLessThanOrEqual(4);
  });

  test('is not confused with a transaction that is read-only by choice', async () => {
    const { pool, failure, evictions } = setUp(
      {},
      { query: when({ 'insert a': dbError('no', 'read-only') }) },
    );
    await failure(pool.transaction((tx) => tx.query('insert a'), { readOnly: true }));
    expect(evictions).toEqual([]);
  });

  test('is not confused with a pool that points at a replica', async () => {
    const { pool, clock, db, failure, evictions } = setUp();
    db.readOnly = true;
    while (clock.now() < 60_000) await failure(clock.io(200).then(() => pool.query('insert a')));
    expect(evictions).toEqual([]);
    expect(db.count('connect')).toBeLessThan(20);
    expect(db.open()).toHaveLength(1);
  });

  test('is left by a process that started on it, once the address has moved', async () => {
    const { pool, clock, db, run, fill, failure } = setUp();
    db.readOnly = true;
    await fill(2);
    await failure(pool.query('insert a'));
    await clock.advance(1000);
    for (const connection of db.connections) connection.readOnly = true;
    db.readOnly = false;
    await failure(pool.query('insert b'));
    await clock.advance(10);
    await run(pool.query('insert c'));
    expect(db.committed).toEqual(['insert c']);
  });
});

test.each([
  ['fails if its host has gone silent', HANG, 'POOL_CONNECTION_LOST'],
  ['is left alone if its host is only slow', 1000, undefined],
])('with another host taking connections, a long statement %s', async (_, connect, code) => {
  const { pool, clock, run, hosts } = cluster([{ query: 60_000 }, { isRunning: () => false }]);
  await run(pool.ready());
  hosts[0].script.connect = connect;
  const call = track(pool.query('select 1'));
  await clock.advance(30_000);
  expect([call.error?.code, hosts[0].open().length]).toEqual([code, code ? 0 : 1]);
});
