import { describe, expect, test } from 'vitest';
import { createCluster } from '../src/index.js';
import { setUpServers } from './support/cluster-servers.js';
import { track } from './support/fake-clock.js';

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const serversOf = (rows) => [...new Set(rows.map(({ on }) => on))].sort();

async function warm(options?, traits?) {
  const servers = setUpServers();
  const cluster = servers.open(options, traits);
  await cluster.read();
  await servers.clock.advance(10);
  return { ...servers, ...cluster };
}

describe('freshness', () => {
  test('a read waits for a replica that is a little behind', async () => {
    const { a, b, read, write } = await warm();
    a.lagMs = b.lagMs = 20;
    await write();
    expect(await read()).toMatchObject({ on: expect.stringMatching(/a|b/), writes: 1 });
  });

  test('the primary answers after catchUpMs, and at once from then on, until a replica recovers', async () => {
    const { a, b, p, clock, read, write, states } = await warm();
    for (const replica of [a, b]) replica.pause();
    await write();
    for (const [least, most] of [
      [50, 60],
      [0, 5],
    ]) {
      const startedAt = clock.now();
      expect(await read()).toMatchObject({ on: 'p', writes: 1 });
      expect(clock.now() - startedAt).toSatisfy((ms) => ms >= least && ms <= most);
    }
    expect(states()).toEqual(['behind', 'behind']);

    b.source = p;
    await clock.advance(100);
    await read();
    await clock.advance(10);
    expect(states()).toEqual(['behind', 'up']);
    expect((await read()).on).toBe('b');
  });

  test('a replica is seen to be behind even while another answers every read', async () => {
    const { a, clock, read, write, states } = await warm();
    a.pause();
    for (let n = 0; n < 20; n++) await write().then(() => read());
    expect(states()).toEqual(['behind', 'up']);
    const [asked, until] = [a.positionReads, clock.now() + 1000];
    while (clock.now() < until) await write().then(() => read());
    expect(a.positionReads - asked).toBeLessThanOrEqual(11);
  });

  test('a position that was being read as a write ended does not stand for that write', async () => {
    const { a, b, db, clock, run, start } = await warm();
    for (const replica of [a, b]) replica.pause();
    await run(Promise.all(times(2, () => db.query('select 1'))));
    const early = start();
    await clock.advance();
    const late = db.query('select write()').then(() => start());
    expect((await run(late)).writes).toBe(1);
    await run(early);
  });

  test('readers share the questions, and writes pay for none', async () => {
    const { p, a, run, start, write } = await warm();
    const before = [p.positionReads, a.positionReads];
    for (let n = 0; n < 10; n++) await write();
    expect([p.positionReads, a.positionReads]).toEqual(before);
    await run(Promise.all(times(200, () => start())));
    await run(Promise.all(times(200, () => start())));
    expect(p.positionReads).toBe(before[0] + 1);
    // One for the write, and one for each new connection.
    expect(a.positionReads).toBeLessThanOrEqual(before[1] + 11);
  });

  test("a write on the primary's own pool counts", async () => {
    const { a, b, db, run, read } = await warm();
    for (const replica of [a, b]) replica.pause();
    await run(db.primary.use((lease) => lease.query('select write()')));
    expect((await read()).writes).toBe(1);
  });

  test("a stopped replica hides another process's write for no more than five seconds", async () => {
    const { a, b, clock, open, read } = await warm();
    for (const replica of [a, b]) replica.pause();
    await open().write();
    await clock.advance(5000);
    expect((await read()).writes).toBe(1);
  });

  test('maxLagMs takes a replica that is within it, and no other', async () => {
    const { a, b, p, clock, open, read } = await warm();
    [a.lagMs, b.lagMs] = [1000, 4000];
    const elsewhere = open();
    const rows = [];
    for (let n = 0; n < 100; n++) {
      await elsewhere.write();
      const due = p.own.filter(({ at }) => at < clock.now() - 2000).length;
      rows.push(await read({ maxLagMs: 2000 }));
      expect(rows.at(-1).writes).toBeGreaterThanOrEqual(due);
      await clock.advance(100);
    }
    expect(serversOf(rows.slice(50))).toEqual(['a']);
  });

  test('a position carries a write to another process', async () => {
    const { a, db, open, run, write } = await warm();
    const elsewhere = open();
    await elsewhere.read();
    a.pause();
    await write();
    const after = await run(db.position());
    for (let n = 0; n < 4; n++) expect(await elsewhere.read({ after })).toMatchObject({ on: 'b', writes: 1 });
  });

  test.each([false, true])(
    'an address that leads to two servers gives no stale read (pooler: %s)',
    async (shared) => {
      const { a, b, open, poolOn, run } = setUpServers();
      let turn = 0;
      const { start, write } = open({
        replicas: [poolOn(a, { shared, route: () => [a, a, b][turn++ % 3] })],
      });
      await run(Promise.all(times(100, () => start())));
      b.pause();
      await write();
      const rows = await run(Promise.all(times(100, () => start())));
      expect(serversOf(rows)).toEqual(['a', 'p']);
    },
  );

  test('without positions, only reads that accept lag leave the primary', async () => {
    const { db, read, run } = await warm({}, { positions: false });
    expect((await read()).on).toBe('p');
    expect((await read({ maxLagMs: 0 })).on).toBe('p');
    expect((await read({ maxLagMs: 1000 })).on).not.toBe('p');
    expect((await read({ maxLagMs: 1000, after: await run(db.position()) })).on).toBe('p');
  });

  test('a read inside an ambient transaction joins it', async () => {
    const { db, run, start } = await warm();
    expect((await run(db.transaction(() => start({ maxLagMs: Infinity }), { ambient: true }))).on).toBe('p');
  });
});

describe('load and faults', () => {
  test('reads go to the less busy replica', async () => {
    const { clock, read, run, start } = await warm();
    const slow = start(undefined, 'select slow()');
    await clock.advance(10);
    const rows = [await read(), await read(), await read()];
    expect(serversOf(rows)).toHaveLength(1);
    expect((await run(slow)).on).not.toBe(rows[0].on);
    expect(serversOf([await read(), await read()])).toEqual(['a', 'b']);
  });

  test('a replica that dies costs no read, and is taken back', async () => {
    const { a, clock, db, read, run, start, states } = await warm();
    const running = Promise.all(times(30, () => start()));
    await clock.advance(1);
    a.kill();
    await run(running);
    expect(states()).toEqual(['down', 'up']);
    expect(serversOf([await read(), await read()])).toEqual(['b']);

    a.isUp = true;
    for (let n = 0; n < 30; n++) await read().then(() => clock.advance(200));
    expect(serversOf([await read(), await read()])).toEqual(['a', 'b']);
    expect(db.stats().replicas.map(({ active }) => active)).toEqual([0, 0]);
  });

  test('a read that replay cancels runs on the primary, but an ordinary error is the answer', async () => {
    const { a, open, poolOn } = setUpServers();
    const { read } = open({ replicas: [poolOn(a)] });
    a.failNext = 'conflict';
    expect((await read()).on).toBe('p');
    a.failNext = 'syntax';
    await expect(read()).rejects.toThrow('syntax');
  });

  test('nothing runs twice that may have had an effect', async () => {
    const { a, p, open, poolOn, run } = setUpServers();
    const { db, read } = open({ replicas: [poolOn(a)] });
    const work = (tx) => ((a.failNext = 'conflict'), tx.query('select 1'));
    await expect(run(db.replica.transaction(work))).rejects.toThrow('conflict');

    a.readOnly = false;
    a.failNext = 'lost';
    await expect(open({ replicas: [poolOn(a)] }).read()).rejects.toThrow('lost');
    expect(p.statements).toEqual([]);
    await read();
  });

  test('an abort or a short timeout ends the wait for a replica', async () => {
    const { a, b, clock, read, start, write } = await warm({ catchUpMs: 10_000 });
    for (const replica of [a, b]) replica.pause();
    await write();
    const controller = new AbortController();
    const call = track(start({ signal: controller.signal }));
    await clock.advance(20);
    controller.abort('enough');
    await clock.advance(5);
    expect(call.error).toBe('enough');
    expect((await read({ timeoutMs: 40 })).on).toBe('p');
  });

  test('values are sent as they were at the call', async () => {
    const { db, run } = await warm();
    const values = [{ n: 1 }];
    const reading = db.replica.query('select ?', values);
    values[0].n = 2;
    expect((await run(reading)).rows[0].values).toEqual([{ n: 1 }]);
  });

  test('closing serves the calls that it has accepted, and leaves no timer', async () => {
    const { clock, db, read, run, start, write } = await warm();
    await write();
    const reading = start();
    await run(db.close());
    expect((await reading).writes).toBe(1);
    await expect(read()).rejects.toMatchObject({ code: 'POOL_CLOSED' });
    await clock.advance(300);
    expect(clock.pendingTimers).toBe(0);
  });
});

describe('promotion', () => {
  test('a write that waits for a dead primary moves to the promoted replica', async () => {
    const { a, b, p, clock, db, read } = await warm();
    p.kill();
    await clock.advance(1);
    const writing = track(db.query('select write()'));
    await clock.advance(3000);
    a.promote();
    b.source = a;
    await clock.advance(2000);
    expect(writing.value.rows[0].on).toBe('a');
    expect(await read()).toMatchObject({ on: 'b', writes: 1 });
    expect(db.stats()).toMatchObject({ primary: 'a', promotions: 1 });
  });

  test("a write in the old primary's queue never runs there when it comes back", async () => {
    const { a, p, clock, db, write } = await warm();
    await write();
    p.kill();
    const queued = track(db.query('select write()'));
    a.promote();
    await clock.advance(2000);
    p.isUp = true;
    await clock.advance(10_000);
    expect(queued.error).toMatchObject({ code: 'POOL_CONNECT_FAILED' });
    expect(p.own).toHaveLength(1);
  });

  test('a switchover is followed, and the old primary then serves reads', async () => {
    const { a, b, p, clock, read, write } = await warm();
    await write();
    a.promote();
    b.pause();
    Object.assign(p, { readOnly: true, source: a });
    await expect(write()).rejects.toThrow('read-only');
    await clock.advance(100);
    expect((await write()).rows[0].on).toBe('a');
    expect(await read()).toMatchObject({ on: 'p', writes: 2 });
  });

  test.each([
    ['the primary is alive', ({ a }) => a.promote()],
    ['two servers take writes', ({ a, b, p }) => (a.promote(), b.promote(), p.kill())],
    ['a replica merely lacks read_only', ({ a, p }) => ((a.readOnly = false), p.kill())],
  ])('nothing is followed when %s', async (_, arrange) => {
    const servers = setUpServers();
    arrange(servers);
    const { db } = servers.open();
    track(db.query('select write()'));
    track(db.replica.query('select 1'));
    await servers.clock.advance(5000);
    expect(db.stats()).toMatchObject({ primary: 'p', promotions: 0 });
    expect(servers.a.own).toEqual([]);
  });

  test('a replica that was promoted beside a live primary takes no reads', async () => {
    const { a, clock, read, states } = await warm();
    a.promote();
    await clock.advance(1000);
    await read().then(() => clock.advance(10));
    expect(states()).toEqual(['diverged', 'up']);
    expect(serversOf([await read({ maxLagMs: Infinity }), await read({ maxLagMs: Infinity })])).toEqual([
      'b',
    ]);
  });

  test('a position gives a right read or an error, even if the failover comes while the read waits', async () => {
    const { a, b, p, clock, db, read, run, start, write } = await warm();
    await write();
    const kept = await run(db.position());
    for (const replica of [a, b]) replica.pause();
    await write();
    const lost = await run(db.position());
    p.kill();
    const waiting = track(start({ after: lost }));
    await clock.advance(500);
    a.promote();
    await clock.advance(3000);
    expect(waiting.error).toMatchObject({ code: 'POOL_POSITION_LOST' });
    await write();
    await expect(read({ after: lost })).rejects.toMatchObject({ code: 'POOL_POSITION_LOST' });
    expect((await read({ after: kept })).writes).toBe(2);
  });
});

describe('bad input', () => {
  const { p, a, poolOn, open, run } = setUpServers();
  const [primary, replica] = [poolOn(p), poolOn(a)];

  test.each([
    [undefined, '"primary" must be a pool'],
    [{ primary: 'postgres://db', replicas: [] }, '"primary" must be a pool'],
    [{ primary, replicas: replica }, '"replicas" must be an array'],
    [{ primary, replicas: [{ query() {} }] }, 'each of "replicas" must be a pool'],
    [{ primary, replicas: [primary] }, 'given twice'],
    [{ primary, replicas: [], catchUp: 5 }, '"catchUp" is unknown'],
  ])('refuses options %#', (options, message) => {
    expect(() => createCluster(options)).toThrow(message);
  });

  test.each([{ maxLagMs: -1 }, { maxLag: 5 }, { after: Promise.resolve('') }])(
    'refuses a read with %o',
    async (options) => {
      await expect(open().read(options)).rejects.toMatchObject({ code: 'POOL_INVALID_OPTION' });
    },
  );

  test('with no replicas, the primary answers', async () => {
    const { db, start } = open({ replicas: [] });
    expect((await run(start({ maxLagMs: '5000' }))).on).toBe('p');
    expect(db.stats()).toMatchObject({ replicaReads: 0, primaryReads: 1 });
  });
});
