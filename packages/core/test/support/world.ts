import { assemble } from '../../src/assemble.js';
import { createBudget } from '../../src/index.js';
import { Pool } from '../../src/pool.js';
import { FakeClock } from './fake-clock.js';
import { dbError, DEAF, HANG, scriptedDriver } from './scripted-driver.js';

const FAULTS = {
  quick: 0,
  lag: 30,
  slow: 700,
  hang: HANG,
  deaf: DEAF,
  fail: { ms: 3, error: dbError('failed') },
  lost: { ms: 3, error: dbError('gone', 'lost') },
  refuse: dbError('refused', 'credentials'),
  deadlock: { ms: 3, error: dbError('deadlock', 'conflict', { endsTransaction: true }) },
};

/** A pool, its users, and what must hold between them. */
export class World {
  clock = new FakeClock();
  broken = [];
  pending = new Set();
  leases = [];
  controllers = [];
  /** Each write or transaction: its statements, and how its caller saw it end. */
  writes = [];
  lastServed = -1;
  healed = false;

  constructor({ setUp, pipelined, budget, ...settings }, script) {
    const { driver, db } = scriptedDriver(this.clock, { pipelined });
    for (const [member, names] of Object.entries(script)) {
      let calls = 0;
      db.script[member] = () => (this.healed ? 0 : FAULTS[names[calls++ % names.length]]);
    }
    // What is written behind a reset fails with the link, so that reset cannot be deaf to it.
    const { reset } = db.script;
    if (pipelined) db.script.reset = (_, step = reset()) => (step === DEAF ? HANG : step);
    this.db = db;
    this.max = settings.max;
    this.baseline = setUp ? ['set zone'] : [];
    const connect = (signal) => {
      // A connect that is deaf to its abort is written off; the pool can do no more about it.
      const busy = db.open().length + [...db.opening].filter((other) => !other.aborted).length;
      // After a long silence the pool may open one more, to ask about it.
      const allowed = Math.min(this.allowed, budget ?? Infinity) + (this.clock.now() > 8000 ? 1 : 0);
      this.check(busy < allowed, `connect number ${busy + 1} with max ${allowed}`);
      return driver.connect(signal);
    };
    const all = { ...settings, allowSuspension: true, connectTimeoutMs: 1500, validationTimeoutMs: 1000 };
    if (setUp) all.onConnect = (session) => session.query('set zone');
    if (budget) all.budget = createBudget({ max: budget });
    this.allowed = this.max;
    this.pool = new Pool(assemble({ ...driver, connect }, all, this.clock));
  }

  /** Lets the read show that it is quick, so that it is batched from the first step. */
  async warmUp() {
    this.healed = true;
    for (let round = 0; round < 4; round++) await this.clock.run(this.pool.query('select ?', [0]));
    this.healed = false;
  }

  check(holds, problem) {
    if (!holds) this.broken.push(problem);
  }

  call(name, start, timeoutMs?) {
    const controller = new AbortController();
    const token = { name };
    this.controllers.push(controller);
    this.pending.add(token);
    start({ signal: controller.signal, timeoutMs })
      .catch((error) => {
        const known = error === 'aborted' || error.name === 'PoolError' || Object.hasOwn(error, 'kind');
        this.check(known, `${name} failed with ${error.stack}`);
      })
      .finally(() => {
        this.pending.delete(token);
        this.sawOverload ||= this.pool.stats().overloaded;
      });
  }

  checkLent(lease) {
    const { id, settings, uncommitted, busy } = lease.connection;
    this.check(!this.leases.some((held) => held.id === id), `connection ${id} is lent twice`);
    this.check(!uncommitted, `connection ${id} was lent in a transaction`);
    // Where the reset goes ahead of the next statement, only a statement can tell.
    if (this.db.script.pipelined) return;
    this.check(!busy, `connection ${id} was lent busy`);
    this.check(`${settings}` === `${this.baseline}`, `connection ${id} was lent with [${settings}]`);
  }

  /** Holds the result of a borrower's first statement to a clean session, with that borrower's own tenant. */
  checkFirst({ rows: [{ text, settings, given }] }, tenant) {
    const expected = [...this.baseline, ...(text.includes('hidden') ? ['hidden'] : [])];
    this.check(`${settings}` === `${expected}`, `"${text}" ran with [${settings}]`);
    this.check(given?.tenant === tenant, `tenant ${tenant} ran as ${given?.tenant}`);
  }

  look(text, priority) {
    const tenant = this.controllers.length % 2 ? this.controllers.length : undefined;
    const options = { priority, settings: { tenant } };
    // A comment keeps it out of batches, whose members the scripted driver does not keep apart.
    const unique = `${text} -- ${this.controllers.length}`;
    this.call('look', (limits) =>
      this.pool
        .query(unique, [], { ...limits, ...options })
        .then((result) => this.checkFirst(result, tenant)),
    );
  }

  stream(rows, timeoutMs) {
    this.db.script.fetch ??= this.db.script.query;
    const read = async (limits) => {
      for await (const { n } of this.pool.stream('select many', [5], limits)) if (n === rows) break;
    };
    this.call('stream', read, timeoutMs);
  }

  /** With no limits or retries, so that each may start behind the last one's COMMIT. */
  plainTransactions(count) {
    for (let tenant = 0; tenant < count; tenant++) {
      const work = async (tx, [first, second]) => {
        this.checkFirst(await (tenant === 4 ? tx.connection : tx).query(first), tenant);
        await tx.query('select * from hidden');
        await tx.query(second);
      };
      this.#writing(2, undefined, (texts) =>
        this.pool.transaction((tx) => work(tx, texts), { settings: { tenant } }),
      );
    }
  }

  acquire(timeoutMs) {
    const ticket = this.controllers.length;
    const served = (lease) => {
      this.checkLent(lease);
      this.check(
        this.sawOverload || ticket > this.lastServed,
        `waiter ${ticket} was served after ${this.lastServed}`,
      );
      this.lastServed = ticket;
      if (this.healed) lease.release();
      else this.leases.push({ id: lease.connection.id, lease });
    };
    this.call('acquire', (limits) => this.pool.acquire(limits).then(served), timeoutMs);
  }

  take = (at) => this.leases.splice(at % this.leases.length, 1)[0]?.lease;
  release = (at) => this.take(at)?.release();
  evict = (at) => this.take(at)?.evict();
  abort = (at) => this.controllers.at(-1 - (at % 8))?.abort('aborted');
  suspend = () => this.pool.suspend();
  resume = () => this.pool.resume();
  softEvict = () => this.pool.softEvict();
  health = () => this.call('health', () => this.pool.health());
  ready = () => this.call('ready', () => this.pool.ready());
  stall = (ms) => this.clock.stall(ms);
  wait = (ms) => this.clock.advance(ms);

  leaseQuery(at, text) {
    const held = this.leases[at % this.leases.length];
    if (held) this.call(text, (limits) => held.lease.query(text, [], limits));
  }

  /** Leaves a mess behind, or even the running statement. */
  use(text, awaited) {
    const work = (lease) => {
      this.checkLent(lease);
      const done = lease.query(text).catch(() => {});
      return awaited ? done : undefined;
    };
    this.call('use', (limits) => this.pool.use(work, limits));
  }

  reads(count, timeoutMs) {
    for (let id = 0; id < count; id++) {
      const own = ({ rows }) => this.check(rows[0].values[0] === id, "a read got another's result");
      this.call('read', (limits) => this.pool.query('select ?', [id], limits).then(own), timeoutMs);
    }
  }

  write(timeoutMs) {
    this.#writing(1, timeoutMs, ([text], limits) => this.pool.query(text, [], limits));
  }

  transaction(timeoutMs, nested, statements) {
    this.#writing(statements, timeoutMs, (texts, limits) => {
      const insert = (tx) => Promise.all(texts.map((text) => tx.query(text)));
      return this.pool.transaction(nested ? (tx) => tx.transaction(insert) : insert, {
        ...limits,
        retries: 1,
      });
    });
  }

  #writing(count, timeoutMs, start) {
    const texts = Array.from({ length: count }, (_, at) => `insert ${this.writes.length}.${at}`);
    const write = { texts, possible: [0, count] };
    this.writes.push(write);
    const failed = (error) => {
      if (count > 1 && error.code !== 'POOL_COMMIT_UNKNOWN') write.possible = [0];
      throw error;
    };
    this.call(
      'write',
      (limits) => start(texts, limits).then(() => (write.possible = [count]), failed),
      timeoutMs,
    );
  }

  kill(at) {
    const open = this.db.open();
    if (open.length > 0) this.db.kill(open[at % open.length]);
  }

  async configure(changes) {
    this.pool.configure(changes);
    this.max = changes.max ?? this.max;
    // A connect that was decided on before the change reaches the driver a moment later.
    this.allowed = Math.max(this.allowed, this.max);
    await this.clock.advance();
    this.allowed = this.max;
  }

  close(timeoutMs) {
    this.closing = true;
    this.call('close', () => this.pool.close({ timeoutMs }));
  }

  /** The faults end, and every borrower gives its lease back. */
  async heal() {
    this.healed = true;
    this.resume();
    while (this.leases.length > 0) this.release(0);
    for (
      let waitedMs = 0;
      waitedMs < 20_000 && (this.pending.size > 0 || waitedMs < 2000);
      waitedMs += 1000
    ) {
      // A statement with no limit waits until TCP gives up.
      if (waitedMs === 1000)
        for (const connection of this.db.open()) if (connection.busy) this.db.kill(connection);
      await this.clock.advance(1000);
    }
  }
}
