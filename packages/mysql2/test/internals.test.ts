import { tracingChannel } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { sharedDatabase } from '@pool/testbed';
import mysql from 'mysql2';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { resolveConfig } from '../src/config.js';
import { createQuery, FORMATTING_METHODS, isCommand, optionsOf, untyped } from '../src/internals.js';
import { Wire } from '../src/wire.js';

let url;
beforeAll(async () => {
  url = await sharedDatabase('mysql');
});

async function open() {
  const wire = new Wire({ config: resolveConfig(url) });
  onTestFinished(() => wire.destroy());
  await once(wire, 'connect');
  return wire;
}

const answer = (send) =>
  new Promise((resolve, reject) => send((error, rows) => (error ? reject(error) : resolve(rows))));

test('mysql2 has the methods that are overridden or called', () => {
  const names = [
    '_nextCommand',
    '_canPipeline',
    '_acceptsPipelinedCommands',
    '_fillPipeline',
    'startTLS',
    'write',
  ];
  for (const name of [...names, ...FORMATTING_METHODS])
    expect(mysql.Connection.prototype[name], name).toBeTypeOf('function');
  const command = untyped.createQuery({ sql: 'select ?', timeout: 5 }, [1], undefined, resolveConfig(url));
  expect(isCommand(command)).toBe(true);
  expect(optionsOf(command)).toMatchObject({ sql: 'select ?', values: [1], timeout: 5 });
});

test.each([
  [{ sql: 'select ?', timeout: 5, rowsAsArray: false }, [1], console.log],
  [{ sql: 'select ?', values: [2], namedPlaceholders: false }, console.log, undefined],
  [{ sql: 'select ?', values: [2] }, null, undefined],
  [Object.create({ sql: 'select ?', values: [3] }), undefined, console.log],
])('createQuery makes the command that mysql2 makes of %j', (...args) => {
  const config = resolveConfig({ uri: url, rowsAsArray: true });
  const expected = { ...untyped.createQuery(...args, config), _releaseStream: expect.any(Function) };
  expect({ ...createQuery(...args, config) }).toStrictEqual(expected);
});

test('reports work, transactions and session changes', async () => {
  const wire = await open();
  await answer((done) => wire.query('set session_track_state_change = 1', done));
  wire.markClean();
  const begun = answer((done) => wire.query('begin', done));
  expect(wire.isBusy).toBe(true);
  await begun;
  expect([wire.isBusy, wire.inTransaction, wire.isDirty]).toEqual([false, true, false]);
  await answer((done) => wire.query('set @a = 1', done));
  await answer((done) => wire.query('commit', done));
  expect([wire.inTransaction, wire.isDirty]).toEqual([false, true]);
});

test('sends commands of any kind in one write, and then stops pipelining', async () => {
  const wire = await open();
  const options = () => ({ sql: 'select ? + @a as n', values: [1], cacheKey: 'key' });
  await answer((done) => wire.prepareAndExecute(options(), done));
  const write = vi.spyOn(wire.stream, 'write');
  const replies = [];
  wire.together(() => {
    replies.push(answer((done) => wire.query('set @a = 2', done)));
    replies.push(answer((done) => wire.executeCached('key', options(), done)));
    replies.push(answer((done) => wire.query("/* é */ select 'é' as e", done)));
  });
  const [, [{ n }], rows] = await Promise.all(replies);
  expect([Number(n), rows, write.mock.calls.length, wire.config.pipelining]).toEqual([3, [{ e: 'é' }], 1, 0]);
});

test('leaves a traced execute to mysql2', async () => {
  const wire = await open();
  const options = { sql: 'select ?', values: [1], cacheKey: 'key' };
  const tracer = { start: vi.fn() };
  tracingChannel('mysql2:execute').subscribe(tracer);
  onTestFinished(() => void tracingChannel('mysql2:execute').unsubscribe(tracer));
  await answer((done) => wire.prepareAndExecute(options, done));
  expect(tracer.start).toHaveBeenCalledOnce();
  expect(wire.executeCached('key', options, vi.fn())).toBeUndefined();
});
