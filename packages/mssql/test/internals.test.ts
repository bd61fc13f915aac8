import { createRequire } from 'node:module';
import { sql } from '@pool/core';
import { typed } from '@pool/mssql';
import mssql from 'mssql';
import { describe, expect, onTestFinished, test } from 'vitest';
import { open, ownServer, scalar, table, version, watched } from './fixtures.js';

const require = createRequire(createRequire(import.meta.url).resolve('mssql'));
const tedious = require('tedious');

function replace(owner, name, descriptor) {
  const before = Object.getOwnPropertyDescriptor(owner, name);
  Object.defineProperty(owner, name, { configurable: true, ...descriptor });
  onTestFinished(
    () => void (before ? Object.defineProperty(owner, name, before) : Reflect.deleteProperty(owner, name)),
  );
}

/** As after a rename: what is assigned to the member cannot be read back by that name. */
const hide = (prototype, name) => replace(prototype, name, { get: () => undefined, set: () => undefined });

/** mssql adds its listeners to a request before it hands that on. */
function hideOnRequests(name) {
  const { on } = tedious.Request.prototype;
  replace(tedious.Request.prototype, 'on', {
    value(...args) {
      return on.apply(Object.assign(this, { [name]: undefined }), args);
    },
  });
}

/** tedious goes on using the member, while the adapter finds nothing at this path. */
function hideOnLinks(...path) {
  const without = (target, [name, ...rest]) =>
    new Proxy(target, {
      get(_, key) {
        if (key === name) return rest.length > 0 ? without(target[key], rest) : undefined;
        return typeof target[key] === 'function' ? target[key].bind(target) : target[key];
      },
    });
  const { _poolCreate } = mssql.ConnectionPool.prototype;
  replace(mssql.ConnectionPool.prototype, '_poolCreate', {
    async value() {
      return without(await _poolCreate.call(this), path);
    },
  });
}

test.each([
  ['_poolCreate', () => hide(mssql.ConnectionPool.prototype, '_poolCreate')],
  ['parent', () => hide(mssql.Request.prototype, 'parent')],
  ['callback', () => hideOnRequests('callback')],
  ['sqlTextOrProcedure', () => hideOnRequests('sqlTextOrProcedure')],
  ['paused', () => hideOnRequests('paused')],
  ['socket', () => hideOnLinks('socket')],
  ['config', () => hideOnLinks('config')],
  ['options', () => hideOnLinks('config', 'options')],
  ['connectionIsolationLevel', () => hideOnLinks('config', 'options', 'connectionIsolationLevel')],
])('without %s the pool refuses to start, and names the version', async (name, rename) => {
  rename();
  await expect(open().query('select 1')).rejects.toThrow(`\`${name}\`, which mssql ${version}`);
});

describe('the pool stays right', () => {
  test('without inTransaction', async () => {
    hideOnLinks('inTransaction');
    const pool = open({ sessionReset: 'never' });
    const name = await table(pool);
    await pool.use((lease) => lease.query(`if 1 = 1 begin transaction; insert into ${name} (id) values (1)`));
    await pool.transaction((tx) => tx.query(`insert into ${name} (id) values (2)`));
    expect((await pool.query(`select id, @@trancount as n from ${name}`)).rows).toEqual([{ id: 2, n: 0 }]);
  });

  test('without getInitialSql, at one more round trip for set-up', async () => {
    hideOnLinks('getInitialSql');
    const { pool, trips } = await watched({ onConnect: (session) => session.query('set lock_timeout 55') });
    const count = await trips(async () => {
      await pool.use((lease) => lease.query('set lock_timeout 77'));
      expect(await scalar(pool, 'select @@lock_timeout')).toBe(55);
    });
    expect(count).toBe(4);
  });

  test('without databaseCollation, at a new connection after a USE', async () => {
    hideOnLinks('databaseCollation');
    const pool = open({}, (await ownServer()).url);
    await pool.query('create database russian collate Cyrillic_General_CI_AS');
    await pool.use((lease) => lease.query('use russian'));
    expect(await scalar(pool, sql`select ${typed(mssql.VarChar(10), 'café')}`)).toBe('café');
  });
});

test('left alone, mssql logs in over plain text when the server declines TLS', async () => {
  const { host, port, url } = await ownServer();
  const config = {
    server: host,
    port,
    user: 'sa',
    password: new URL(url).password,
    options: { encrypt: true },
  };
  const pool = await new mssql.ConnectionPool(config).connect();
  expect(await scalar(pool, 'select 1')).toBe(1);
  await pool.close();
});
