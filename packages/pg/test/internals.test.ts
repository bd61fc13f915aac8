import { sharedDatabase } from '@pool/testbed';
import { Socket } from 'node:net';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { Connection, internalsOf, Result, utils } from '../src/internals.js';

it('pg still has the private members that the adapter uses', async () => {
  const client = new pg.Client(await sharedDatabase('postgres'));
  await client.connect();
  onTestFinished(() => client.end());
  const internals = internalsOf(client);
  const wire = internals.connection;

  expect(internals).toMatchObject({
    readyForQuery: true,
    _queryQueue: [],
    ssl: false,
    pipeline: false,
    binary: false,
  });
  expect(internals).toMatchObject({ sslNegotiation: 'postgres', _types: { text: {}, binary: {} } });
  expect(internals.connectionParameters.query_timeout).toBe(false);
  expect([typeof internals.secretKey, typeof internals.unref]).toEqual(['number', 'function']);
  expect(wire).toBeInstanceOf(Connection);
  expect(wire.stream).toBeInstanceOf(Socket);
  for (const method of ['connect', 'attachListeners', 'requestSsl', 'cancel', 'sendCopyFail'])
    expect(wire[method]).toBeTypeOf('function');

  const heard = [];
  for (const event of ['bindComplete', 'commandComplete', 'errorMessage', 'readyForQuery'])
    wire.on(event, () => heard.push(event));
  const first = client.query({ name: 'pid', text: 'select pg_backend_pid() as pid' });
  const second = client
    .query('select 1 / 0')
    .catch(() => new Promise((resolve) => client.once('drain', resolve) && client.query('')));
  expect(internals._activeQuery).toBeInstanceOf(pg.Query);
  expect([internals.readyForQuery, internals._queryQueue.length]).toEqual([false, 1]);
  expect((await first).rows).toEqual([{ pid: internals.processID }]);
  await second;
  expect(heard.slice(0, 5)).toEqual([
    'bindComplete',
    'commandComplete',
    'readyForQuery',
    'errorMessage',
    'readyForQuery',
  ]);
  expect(wire.parsedStatements).toEqual({ pid: 'select pg_backend_pid() as pid' });

  const result = new Result(undefined, pg.types);
  result.addCommandComplete({ text: 'INSERT 0 3' });
  expect(result).toMatchObject({ command: 'INSERT', rowCount: 3 });
  expect(utils.prepareValue([1, 'a'])).toBe('{"1","a"}');
});
