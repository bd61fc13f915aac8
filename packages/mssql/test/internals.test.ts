import mssql from 'mssql';
import { expect, onTestFinished, test } from 'vitest';
import { resolveConfig } from '../src/config.js';
import { createLink, isClosed, requestOn, setParent } from '../src/internals.js';
import { ownServer, url } from './fixtures.js';

async function link(target = url, extra = {}) {
  const opened = await createLink({ ...resolveConfig(target), ...extra });
  onTestFinished(() => opened.close());
  return opened;
}

function parentOf(connection) {
  const config = { server: 'unused' };
  return { connected: true, config, acquire: (_, done) => done(null, connection, config), release() {} };
}

test('a link has the members that the adapter reads', async () => {
  const opened = await link();
  expect(opened.config.options).toMatchObject({
    connectionIsolationLevel: 2,
    useUTC: true,
    tdsVersion: '7_4',
  });
  expect(opened.databaseCollation).toBeDefined();
  expect(opened.socket.bytesRead).toBeGreaterThan(0);
  expect(opened.inTransaction).toBe(false);
  await new Promise((resolve) => opened.beginTransaction(resolve));
  expect(opened.inTransaction).toBe(true);
  expect(isClosed(opened)).toBe(false);
  opened.close();
  expect([opened.state.name, isClosed(opened)]).toEqual(['Final', true]);
});

test('a request needs four members of its parent, and is answered through `callback`', async () => {
  const opened = await link();
  const seen = [];
  const execSql = opened.execSql.bind(opened);
  opened.execSql = (operation) => {
    const answer = operation.callback.bind(operation);
    operation.callback = (...outcome) => {
      seen.push(operation.sqlTextOrProcedure, operation.paused);
      answer(...outcome);
    };
    execSql(operation);
  };
  expect((await requestOn(parentOf(opened)).query('select 1 as n')).recordset).toEqual([{ n: 1 }]);
  expect(seen).toEqual(['select 1 as n', false]);
});

test('a request without a parent is refused', async () => {
  const request = requestOn(parentOf(undefined));
  setParent(request, null);
  await expect(request.query('select 1')).rejects.toBeInstanceOf(mssql.RequestError);
});

test('left alone, tedious sends its login in plain text when the server declines TLS', async () => {
  const server = await ownServer();
  let logins = 0;
  const opened = await link(server.url.replace('encrypt=false', 'encrypt=true'), {
    beforeConnect(connection) {
      const send = connection.sendLogin7Packet.bind(connection);
      connection.sendLogin7Packet = () => send(logins++);
    },
  });
  expect([logins, isClosed(opened)]).toEqual([1, false]);
});
