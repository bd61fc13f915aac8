import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import {
  createPool,
  type Dialect,
  type Driver,
  type Pool,
  type PoolOptions,
  type Queryable,
} from '@pool/core';
import { startFaultProxy, type Address, type FaultProxy } from './fault-proxy.js';
import type { Harness, SessionId } from './harness.js';
import { codeOf, errorOf, outcome, times, valueOf } from './outcome.js';
import { Table } from './table.js';

/** Only ends a hang: the longest checks take ten times their usual few seconds on a busy machine. */
export const CHECK_TIMEOUT_MS = 90_000;

/** Runs one check, and leaves nothing behind whether it passes or not. */
export async function runCheck(check: { run(rig: Rig): Promise<void> }, harness: Harness): Promise<void> {
  const rig = new Rig(harness);
  try {
    await rig.start();
    await rig.within(CHECK_TIMEOUT_MS, 'the check', check.run(rig));
    await rig.assertNothingLeftOpen();
  } finally {
    await rig.dispose();
  }
}

/** One check's pools, tables and network. */
export class Rig {
  /** A check's `needs` vouch for the members that it uses. */
  readonly harness: Required<Harness>;
  /** The harness's URL by way of `proxy`. */
  url = '';
  /** A pool that bypasses the proxy, for setting the scene and seeing what really happened. */
  readonly observer: Pool;
  readonly patienceMs: number;
  readonly #slackMs: number;
  readonly #pools: Pool[] = [];
  readonly #proxies: FaultProxy[] = [];
  readonly #cleanUps: (() => unknown)[] = [];

  constructor(harness: Harness) {
    this.harness = harness as Required<Harness>;
    this.patienceMs = harness.patienceMs ?? 5000;
    this.#slackMs = harness.slackMs ?? 500;
    this.observer = plainPool(harness, harness.url ?? '');
  }

  async start(): Promise<void> {
    if (!this.harness.url) return;
    const { hostname, port } = new URL(this.harness.url);
    assert.ok(port, "the harness's url must name its port");
    this.url = this.urlThrough(await this.startProxy({ host: hostname.replace(/^\[|]$/g, ''), port: +port }));
  }

  get proxy(): FaultProxy {
    return this.#proxies[0] ?? assert.fail('this check needs harness.url');
  }

  async startProxy(target: Address): Promise<FaultProxy> {
    const proxy = await startFaultProxy(target);
    this.#proxies.push(proxy);
    return proxy;
  }

  urlThrough({ host, port }: Address): string {
    return Object.assign(new URL(this.harness.url), { hostname: host, port }).href;
  }

  driver(url = this.url): Driver<unknown> {
    return this.harness.driver(url);
  }

  get dialect(): Dialect {
    return this.driver().queries?.dialect ?? assert.fail('this check needs driver.queries');
  }

  get textType(): string {
    return 'textType' in this.harness ? this.harness.textType : 'varchar(200)';
  }

  pool(options: PoolOptions = {}, driver = this.driver()): Pool {
    // Leases that a check leaves behind are taken back without a warning.
    const pool = createPool(driver, options).on('reclaim', () => undefined);
    this.#pools.push(pool);
    return pool;
  }

  async table(moreColumns?: string): Promise<Table> {
    const table = new Table(this.observer);
    this.defer(() => table.drop());
    await table.create(moreColumns);
    return table;
  }

  /** Runs statements as another client would. */
  async outside(statements: readonly string[]): Promise<void> {
    for (const text of statements) await this.observer.query(text);
  }

  async spareTable(): Promise<Table> {
    const observer = plainPool(this.harness, this.harness.spare.url);
    const table = new Table(observer);
    this.defer(() => table.drop().finally(() => observer.close({ timeoutMs: 1000 })));
    await table.create();
    return table;
  }

  async lock(table: Table, id: number): Promise<() => Promise<void>> {
    const unlock = await table.lock(id);
    this.defer(unlock);
    return unlock;
  }

  /** The ways for a borrower to run SQL text, by name. */
  routes(): [name: string, run: (lease: Queryable, text: string) => Promise<unknown>][] {
    const routes: ReturnType<Rig['routes']> = [
      ['lease.query', async (lease, text) => (await lease.query(text)).rows],
    ];
    if ('native' in this.harness)
      routes.push(['lease.connection', async (lease, text) => this.harness.native(lease.connection, text)]);
    return routes;
  }

  /** The session that the next borrower gets. */
  nextSession(pool: Pool): Promise<SessionId> {
    const id = pool.use((lease) => this.harness.sessionId(lease));
    return this.succeeds('the next borrower', id);
  }

  /** Opens this many connections and leaves them idle. */
  async fill(pool: Pool, count: number): Promise<SessionId[]> {
    const leases = await Promise.all(times(count, () => pool.acquire()));
    const ids = await Promise.all(leases.map((lease) => this.harness.sessionId(lease)));
    for (const lease of leases) lease.release();
    await this.eventually('the connections are idle', () => pool.stats().idle >= count);
    return ids;
  }

  async sessionsEnd(ids: readonly SessionId[]): Promise<void> {
    for (const id of ids)
      await this.eventually('the session ends', async () => !(await this.harness.isOpen(id)));
  }

  async eventually(
    what: string,
    holds: () => Promise<boolean> | boolean,
    ms = this.patienceMs,
  ): Promise<void> {
    const dueAt = performance.now() + ms;
    while (!(await holds())) {
      assert.ok(performance.now() < dueAt, `gave up after ${ms} ms of waiting until ${what}`);
      await pause(5);
    }
  }

  /** Holds `work` to a deadline, plus the harness's slack. */
  async within<T>(ms: number, what: string, work: Promise<T>): Promise<T> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<never>((_, reject) => {
      const error = new assert.AssertionError({ message: `${what} did not settle within ${ms} ms` });
      timer = setTimeout(reject, ms + this.#slackMs, error);
    });
    return Promise.race([work, late]).finally(() => clearTimeout(timer));
  }

  settles<T>(what: string, work: Promise<T>): Promise<T> {
    return this.within(this.patienceMs, what, work);
  }

  async succeeds<T>(what: string, work: Promise<T>): Promise<T> {
    return valueOf(await this.settles(what, outcome(work)), what);
  }

  async fails(what: string, work: Promise<unknown> | (() => unknown), code?: string): Promise<unknown> {
    return errorOf(await this.settles(what, outcome(work)), what, code);
  }

  /** Whether an error says that the connection is gone. */
  isLoss(error: unknown): boolean {
    const code = codeOf(error);
    const lost = code === 'POOL_CONNECTION_LOST' || code === 'POOL_COMMIT_UNKNOWN';
    return lost || this.driver().errors?.classify(error) === 'lost';
  }

  /** Clean-ups run last to first, after the pools have closed. */
  defer(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  async assertNothingLeftOpen(): Promise<void> {
    await this.closePools(1000);
    await this.eventually('the closed pools have no socket open', () =>
      this.#proxies.every((proxy) => proxy.open === 0),
    );
  }

  async dispose(): Promise<void> {
    await this.closePools(0);
    for (const proxy of this.#proxies) await proxy.close();
    // A clean-up that fails must not hide why the check did.
    for (const cleanUp of this.#cleanUps.reverse()) await outcome(cleanUp);
    await this.observer.close({ timeoutMs: 1000 });
  }

  async closePools(timeoutMs: number): Promise<void> {
    for (const proxy of this.#proxies) proxy.restore();
    await Promise.all(this.#pools.map((pool) => pool.close({ timeoutMs })));
  }
}

function plainPool(harness: Harness, url: string): Pool {
  const options = { name: 'observer', statementCache: false, readBatching: false };
  return createPool(harness.driver(url), options).on('reclaim', () => undefined);
}
