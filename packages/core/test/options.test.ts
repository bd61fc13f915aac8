import { expect, test } from 'vitest';
import { createPool } from '../src/index.js';
import { resolveOptions } from '../src/resolve-options.js';
import { scriptedDriver } from './support/scripted-driver.js';
import { setUp } from './support/set-up.js';

const { driver } = scriptedDriver();
const invalid = (text) => ({ code: 'POOL_INVALID_OPTION', message: expect.stringContaining(text) });
const DURATIONS = [
  'acquireTimeoutMs',
  'connectTimeoutMs',
  'validationTimeoutMs',
  'aliveBypassWindowMs',
  'idleTimeoutMs',
  'maxLifetimeMs',
  'keepaliveMs',
  'leakThresholdMs',
  'suspendTimeoutMs',
];

test('the defaults are the documented ones', () => {
  expect(resolveOptions('db', { name: 'a', max: undefined })).toEqual({
    name: 'a',
    max: 10,
    minIdle: 0,
    acquireTimeoutMs: 30_000,
    connectTimeoutMs: 10_000,
    queryTimeoutMs: Infinity,
    pooler: 'auto',
    validationTimeoutMs: 5000,
    aliveBypassWindowMs: 500,
    idleTimeoutMs: 600_000,
    maxLifetimeMs: 1_800_000,
    keepaliveMs: 120_000,
    leakThresholdMs: 60_000,
    maxWaiting: 1_000_000,
    allowSuspension: false,
    suspendTimeoutMs: Infinity,
    sessionReset: 'auto',
    statementCache: true,
    readBatching: true,
  });
});

test('generated names differ', () => {
  expect(createPool(driver).name).not.toBe(createPool(driver).name);
});

test('strings from the environment work like the clean form', () => {
  const given = { max: ' 20\n', allowSuspension: 'TRUE', readBatching: '0', sessionReset: 'Never ' };
  const clean = { max: 20, allowSuspension: true, readBatching: false, sessionReset: 'never' };
  expect(resolveOptions('db', given)).toMatchObject(clean);
});

test.each(DURATIONS)('%s has no floor, can be off, and refuses what is no duration', (option) => {
  for (const value of [1, 0.5, '250', Infinity, 'Infinity'])
    expect(resolveOptions('db', { [option]: value })[option]).toBe(Number(value));
  for (const value of [-1, NaN, '', '5s', '0x10', null, true, [5]])
    expect(() => createPool(driver, { [option]: value })).toThrow(expect.objectContaining(invalid(option)));
});

test.each([
  ['max', 0],
  ['max', 1.5],
  ['max', Infinity],
  ['minIdle', 11],
  ['maxWaiting', -1],
  ['acquireTimeoutMs', 0],
  ['name', ' '],
  ['allowSuspension', 'maybe'],
  ['statementCache', null],
  ['sessionReset', 'sometimes'],
  ['onConnect', 'set a = 1'],
  ['isFatal', true],
  ['connectionLimit', 5],
  ['toString', 5],
])('%s: %j is refused by name', (option, value) => {
  expect(() => createPool(driver, { [option]: value })).toThrow(
    expect.objectContaining(invalid(`"${option}"`)),
  );
});

test('a URL in the wrong place is refused, and not quoted', () => {
  const url = 'postgres://app:hunter2@db/shop';
  const refusal = { code: 'POOL_INVALID_OPTION', message: expect.not.stringContaining('hunter2') };
  for (const args of [[url], [undefined], [driver, url], [driver, { max: url }], [driver, { url }]])
    expect(() => createPool(...args)).toThrow(expect.objectContaining(refusal));
});

test.each([
  ['timeout', (pool) => pool.acquire({ timeout: 5 })],
  ['timeoutMs', (pool) => pool.use(() => {}, { timeoutMs: -1 })],
  ['signal', (pool) => pool.query('select 1', [], { signal: new AbortController() })],
  ['isolation', (pool) => pool.transaction(() => {}, { isolation: 'serializable; drop table a' })],
  ['retries', (pool) => pool.transaction(() => {}, { retries: -1 })],
  ['timeoutMs', (pool) => pool.health({ timeoutMs: 'soon' })],
  ['force', (pool) => pool.close({ force: true })],
])('a call with a bad "%s" rejects, and does nothing (%#)', async (option, call) => {
  const { pool, db, run, failure } = setUp();
  expect(await failure(call(pool))).toMatchObject(invalid(`"${option}"`));
  expect(db.log).toEqual([]);
  await run(pool.ready());
});
