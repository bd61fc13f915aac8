import { expect, onTestFinished, vi } from 'vitest';
import { assemble } from '../../src/assemble.js';
import { createDropIn } from '../../src/compat/drop-in.js';
import { Pool } from '../../src/pool.js';
import { FakeClock, track } from './fake-clock.js';
import { scriptedDriver } from './scripted-driver.js';

export { track } from './fake-clock.js';
export { bare, dbError, DEAF, HANG } from './scripted-driver.js';

export const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

/** A script for `query` that treats the named statements specially. */
export const when = (steps) => (text) => steps[text];

/**
 * A pool on a fake clock and a scripted driver. `adapt` changes the driver before the pool gets it. With
 * `dropIn`, the pool is a drop-in's, and `options` are the stock pool's.
 */
export function setUp(
  options = {},
  script = {},
  { adapt = (driver) => driver, dropIn: dropInOptions, clock = new FakeClock() } = {},
) {
  const { driver, db } = scriptedDriver(clock, script);
  const named = { name: 'test', ...options };
  const adapted = adapt(driver, clock);
  const names = { setUpHook: "pool.on('connect')", borrowMethod: 'pool.connect()' };
  const dropIn = dropInOptions && createDropIn(adapted, { mapped: named, ...names, ...dropInOptions }, clock);
  const pool = dropIn?.pool ?? new Pool(assemble(adapted, named, clock));
  const { run } = clock;

  const warnings = [];
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation((message, { code }) => {
    warnings.push({ code, message });
  });
  onTestFinished(() => {
    spy.mockRestore();
    expect(db.violations).toEqual([]);
  });

  const heard = (event) => {
    const events = [];
    pool.on(event, (details) => events.push(details));
    return events;
  };
  const evictions = [];
  pool.on('evict', ({ reason }) => evictions.push(reason));

  return {
    pool,
    dropIn,
    clock,
    db,
    run,
    warnings,
    heard,
    evictions,
    /** The error that a call ends with. */
    async failure(promise) {
      const call = track(promise);
      await run(promise.catch(() => {}));
      expect(call.state).toBe('rejected');
      return call.error;
    },
    /** Opens `count` connections, leaves them idle, and clears the driver's log. */
    async fill(count) {
      for (const lease of await run(Promise.all(times(count, () => pool.acquire())))) lease.release();
      await clock.advance(50);
      db.log.length = 0;
    },
  };
}
