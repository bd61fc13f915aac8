import { once } from 'node:events';
import mssql from 'mssql';
import { DataSource, EntitySchema } from 'typeorm';
import { afterEach, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { startTdsServer } from '../src/tds/index.js';

let server, a, b;

/** A pool of one connection, which is therefore one session. */
async function connect(url = server.url, beforeConnect = undefined) {
  const { hostname, port, username, password, pathname } = new URL(url);
  const pool = new mssql.ConnectionPool({
    server: hostname,
    port: Number(port),
    user: username,
    password,
    database: pathname.slice(1),
    options: { encrypt: false, appName: 'tds-test', maxRetriesOnTransientErrors: 0 },
    pool: { max: 1 },
    validateConnection: 'socket',
    beforeConnect,
  });
  pool.on('error', () => undefined);
  return pool.connect();
}
const rows = async (session, text) => (await session.batch(text)).recordset.map(Object.values);
const value = async (session, text) => (await rows(session, text))[0][0];
const fails = (work, number) => expect(work).rejects.toMatchObject({ number });
const running = (id) =>
  expect
    .poll(() => rows(b, `select 1 from sys.dm_exec_requests where session_id = ${id}`), { timeout: 10_000 })
    .toHaveLength(1);

async function rawConnection(session) {
  const connection = await session.acquire(session);
  session.release(connection);
  return connection;
}

beforeEach(async () => {
  server = await startTdsServer();
  [a, b] = await Promise.all([connect(), connect()]);
  await a.batch(
    `create table t (id int primary key, name nvarchar(5)); insert t values (2, N'two'), (1, 'one')`,
  );
});
afterEach(async () => {
  await server.stop();
  await Promise.all([a.close(), b.close()]);
});

describe('server', () => {
  test('refuses a wrong password and an unknown database', async () => {
    async function refusals(url) {
      const numbers = [];
      const listen = (connection) => connection.on('errorMessage', ({ number }) => numbers.push(number));
      await expect(connect(url, listen)).rejects.toMatchObject({ code: 'ELOGIN' });
      return numbers;
    }
    expect(await refusals(server.url.replace('@', 'x@'))).toEqual([18456]);
    expect(await refusals(server.url.replace('pool_test', 'nope'))).toEqual([4060, 18456]);
  });

  test('keeps only committed data over a halt', async () => {
    const id = await value(a, 'select @@spid');
    await b.batch('begin tran; delete t where id = 1');
    const blocked = a.batch('delete t').catch((error) => error);
    await running(id);
    await server.halt();
    expect(await blocked).toBeInstanceOf(Error);
    await expect(connect()).rejects.toMatchObject({ code: 'ESOCKET' });
    await server.start();
    await server.restart();
    const fresh = await connect();
    onTestFinished(() => fresh.close());
    expect(await value(fresh, 'select count(*) from t')).toBe(2);
  });

  test('counts one request per round trip', async () => {
    const before = server.requestCount();
    await a.query('select 1; select 2');
    await a.batch('select 1');
    expect(server.requestCount() - before).toBe(2);
  });

  test.each([true, false])(
    'a reset clears all but the isolation level (rollback sent: %s)',
    async (resetSendsRollback) => {
      const own = await startTdsServer({ resetSendsRollback });
      const session = await connect(own.url);
      onTestFinished(() => own.stop().then(() => session.close()));
      await session.batch(`create table #t (id int); set lock_timeout 5; set transaction isolation level serializable
      exec sp_set_session_context 'k', 1; use master; begin tran`);
      const connection = await rawConnection(session);
      connection.resetConnectionOnNextRequest = true;
      expect(
        await rows(
          session,
          `select object_id('tempdb..#t') a, @@lock_timeout b, session_context(N'k') c, db_name() d,
      @@trancount e, transaction_isolation_level from sys.dm_exec_sessions where session_id = @@spid`,
        ),
      ).toEqual([[null, -1, null, 'pool_test', 0, 4]]);
      expect(connection.inTransaction).toBe(!resetSendsRollback);
    },
  );
});

describe('requests', () => {
  const samples = [
    ['int', mssql.Int, -2147483648],
    ['bigint', mssql.BigInt, '-9007199254740993'],
    ['bit', mssql.Bit, true],
    ['float', mssql.Float, -1.5e-7],
    ['decimal', mssql.Decimal(12, 3), -1234.567],
    ['nvarchar', mssql.NVarChar(20), "é'漢😀"],
    ['empty nvarchar(max)', mssql.NVarChar(mssql.MAX), ''],
    ['nvarchar(max)', mssql.NVarChar(mssql.MAX), 'é'.repeat(20_000)],
    ['varchar', mssql.VarChar(20), 'café'],
    ['varbinary', mssql.VarBinary(4), Buffer.from([0, 255])],
    ['varbinary(max)', mssql.VarBinary(mssql.MAX), Buffer.alloc(9000, 7)],
    ['datetime', mssql.DateTime, new Date('2024-02-29T23:59:58.120Z')],
    ['datetime2', mssql.DateTime2, new Date('1850-01-02T03:04:05.678Z')],
  ];
  test.each(samples)('%s and its null make the round trip', async (_, type, sample) => {
    const request = () => a.request().input('v', type, sample).input('n', type, null);
    expect((await request().query('select @v v, @n n')).recordset).toEqual([{ v: sample, n: null }]);
    expect((await request().batch('select @v v, @n n')).recordset).toEqual([{ v: sample, n: null }]);
  });

  test('prepared statements', async () => {
    const statement = new mssql.PreparedStatement(a).input('id', mssql.Int);
    await statement.prepare('select name from t where id = @id');
    const results = [await statement.execute({ id: 1 }), await statement.execute({ id: 2 })];
    await statement.unprepare();
    expect(results.map(({ recordset }) => recordset[0].name)).toEqual(['one', 'two']);
  });

  test('stored procedures', async () => {
    await a.batch(
      'create procedure dbo.twice @n int, @result int output as begin set @result = @n * 2; select @n as n; return 7 end',
    );
    const result = await a.request().input('n', 21).output('result', mssql.Int).execute('twice');
    expect(result).toMatchObject({ output: { result: 42 }, returnValue: 7, recordset: [{ n: 21 }] });
    await fails(a.request().execute('twice'), 201);
    await a.batch('drop procedure twice');
    await fails(a.request().execute('twice'), 2812);
  });

  test.each(['loaded', '#loaded'])('bulk load into %s', async (name) => {
    const table = new mssql.Table(name);
    table.create = true;
    table.columns.add('id', mssql.Int, { nullable: false, primary: true });
    table.columns.add('label', mssql.NVarChar(mssql.MAX), { nullable: true });
    for (let id = 1; id <= 1000; id++) table.rows.add(id, id % 2 ? `row ${id}` : null);
    expect((await a.request().bulk(table)).rowsAffected).toBe(1000);
    await fails(a.request().bulk(table), 2627);
    expect(await rows(a, `select sum(id) a, count(label) b from ${name}`)).toEqual([[500_500, 500]]);
  });

  test.each([
    [20_000, false],
    [200_000, true],
  ])('streams %i rows (cancelled: %s)', async (total, cancels) => {
    const request = Object.assign(a.request(), { stream: true });
    let seen = 0;
    request.on('row', () => ++seen === 10 && cancels && request.cancel());
    request.on('error', () => undefined);
    await request.query(`select value from generate_series(1, ${total})`);
    expect(seen === total).toBe(!cancels);
    expect(await value(a, 'select 1')).toBe(1);
  });

  test.each([
    ['off', 1],
    ['on', 0],
  ])('a cancel with XACT_ABORT %s leaves %i transactions', async (setting, open) => {
    const id = await value(a, `set xact_abort ${setting}; begin tran; select @@spid`);
    const request = a.request();
    const outcome = request.batch(`waitfor delay '00:01'; delete t`).catch((error) => error.code);
    await running(id);
    request.cancel();
    expect(await outcome).toBe('ECANCEL');
    expect(await rows(a, 'select @@trancount a, count(*) b from t')).toEqual([[open, 2]]);
  });

  test.each(['kill', 'close'])('%s ends a running batch and its transaction', async (how) => {
    const [id, connection] = [await value(a, 'select @@spid'), await rawConnection(a)];
    const outcome = a.batch(`begin tran; delete t; waitfor delay '00:01'; commit`).catch((error) => error);
    await running(id);
    const ended = how === 'kill' ? b.batch(`kill ${id}`) : once(connection, 'end');
    if (how === 'close') connection.close();
    await ended;
    expect(await outcome).toBeInstanceOf(Error);
    expect(await value(b, 'select count(*) from t')).toBe(2);
    expect(await rows(b, 'select program_name from sys.dm_exec_sessions')).toEqual([['tds-test']]);
  });
});

describe('T-SQL', () => {
  test.each([
    [
      `select 1 + 2 * 3 a, 7 / 2 b, -7 % 4 c, 1.5 * 1.5 d, 1 / 8.0 e, 'a' + 'b' f, null + 1 g`,
      [[7, 3, -3, 2.25, 0.125, 'ab', null]],
    ],
    [
      `select cast('12' as int) a, cast(1.255 as decimal(5, 2)) b, cast(-0.5 as nvarchar(9)) c`,
      [[12, 1.26, '-0.5']],
    ],
    [
      `select top 1 [x].[name] as "n" /* a /* b */ c */ from pool_test.dbo.[t] x order by n desc -- d`,
      [['two']],
    ],
    [
      `select * from t where name = 'ONE ' or id in (2, 3) and not name is null`,
      [
        [1, 'one'],
        [2, 'two'],
      ],
    ],
    [`select id from t where id not in (1, null)`, []],
    [`select count(*) a, sum(id) b from t where id > 5`, [[0, null]]],
    [`update t set id = 3 - id; delete from t where id <= 1; select * from t`, [[2, 'one']]],
    [
      `if exists (select 1 from t where id = 9) select 'y'; else select case when 1 < 2 then 'n' end`,
      [['n']],
    ],
    [`declare @i int = 0; while @i < 3 set @i += 1; select @i`, [[3]]],
    [`drop table if exists nope; drop table t; select object_id('t')`, [[null]]],
  ])('%s', async (text, expected) => expect(await rows(a, text)).toEqual(expected));

  test.each([
    ['selec 1', 102],
    ['delete t; select from', 102],
    ['select * from t join t u on 1 = 1', 102],
    ["select 'open", 102],
    ['select * from nope', 208],
    ['select nope from t', 207],
    ['select @nope', 137],
    ['select id, count(*) from t', 8120],
    [`insert t values (3, 'x'), (1, 'y')`, 2627],
    [`insert t (name) values ('x')`, 515],
    [`insert t values (3, 'too long')`, 2628],
    ['select 1 / 0', 8134],
    ['select 2147483647 + 1', 8115],
    [`select cast('x' as int)`, 245],
    [`throw 50001, 'no', 1; delete t`, 50001],
    [`raiserror('no', 16, 1)`, 50000],
    ['commit', 3902],
    ['use nope', 911],
    ['select soundex(name) from t', 40517],
    ['set ansi_nulls off', 40517],
  ])('%s fails with %i and changes nothing', async (text, number) => {
    await fails(a.query(text), number);
    await fails(a.batch(text), number);
    expect(await value(a, 'select count(*) from t')).toBe(2);
  });

  test('sp_executesql scopes temporary tables, options and USE to the call', async () => {
    const change = 'create table #t (id int); set lock_timeout 5; use master';
    const state = `select count(object_id('tempdb..#t')) a, @@lock_timeout b, db_name() c`;
    await a.query(change);
    expect(await rows(a, state)).toEqual([[0, -1, 'pool_test']]);
    await a.batch(change);
    expect(await rows(a, state)).toEqual([[1, 5, 'master']]);
    expect(await rows(b, state)).toEqual([[0, -1, 'pool_test']]);
  });

  test('session context and application locks outlive the call', async () => {
    const lock = `declare @r int; exec @r = sp_getapplock @Resource = 'r', @LockMode = 'Exclusive', @LockOwner = 'Session', @LockTimeout = 20; select @r`;
    const free = `select applock_test('public', 'r', 'Exclusive', 'Session')`;
    await a
      .request()
      .input('v', 'acme')
      .query(`exec sys.sp_set_session_context @key = N'tenant', @value = @v; ${lock}`);
    expect(await value(a, `select session_context(N'tenant')`)).toBe('acme');
    expect([await value(b, free), await value(b, lock)]).toEqual([0, -1]);
    await new Promise((resolve) => rawConnection(a).then((connection) => connection.reset(resolve)));
    expect([await value(b, free), await value(b, lock)]).toEqual([1, 0]);
  });

  test('a read-only database refuses writes', async () => {
    await a.batch('create database other');
    await a.batch('use other; create table u (id int)');
    await fails(b.batch('alter database other set read_only'), 5070);
    await a.batch('alter database other set read_only');
    expect(await value(a, `select databasepropertyex(db_name(), 'Updateability')`)).toBe('READ_ONLY');
    await fails(a.query('insert u values (1)'), 3906);
    await b.batch('alter database other set read_write with rollback immediate');
    expect((await b.query('insert other.dbo.u values (1)')).rowsAffected).toEqual([1]);
    expect(await value(b, 'select count(*) from sys.dm_exec_sessions')).toBe(1);
  });
});

describe('transactions', () => {
  test.each([
    ['commit', [[1], [2], [3]]],
    ['rollback', [[1], [2]]],
  ])('savepoints, isolation and %s', async (end, expected) => {
    const transaction = await a.transaction().begin(mssql.ISOLATION_LEVEL.SERIALIZABLE);
    await transaction
      .request()
      .query('insert t (id) values (3); save tran s; insert t (id) values (4); rollback tran s');
    expect(await rows(b, 'select id from t with (readpast)')).toEqual([[1], [2]]);
    expect(await value(b, 'select max(transaction_isolation_level) from sys.dm_exec_sessions')).toBe(4);
    await fails(b.query('set lock_timeout 10; select id from t'), 1222);
    const blocked = rows(b, 'select id from t');
    await transaction[end]();
    expect(await blocked).toEqual(expected);
  });

  test('the transaction manager saves and rolls back to a savepoint', async () => {
    const connection = await rawConnection(a);
    await a.batch('begin tran; delete t where id = 1');
    await new Promise((resolve) => connection.saveTransaction(resolve, 'point'));
    await a.batch('delete t');
    await new Promise((resolve) => connection.rollbackTransaction(resolve, 'point'));
    expect(await rows(a, 'select id, @@trancount n from t')).toEqual([[2, 1]]);
  });

  test.each([
    ['off', [1, 1, 4]],
    ['on', [0, 0, 2]],
  ])('an error with XACT_ABORT %s', async (setting, expected) => {
    await fails(
      a.batch(
        `set xact_abort ${setting}; begin tran; insert t (id) values (3); insert t (id) values (1); insert t (id) values (4)`,
      ),
      2627,
    );
    expect(await rows(a, 'select @@trancount a, xact_state() b, count(*) c from t')).toEqual([expected]);
  });

  test('a transaction left open by sp_executesql is error 266, and stays open', async () => {
    await fails(a.query('begin transaction'), 266);
    expect(await value(a, 'select @@trancount')).toBe(1);
    expect(await value(a, 'if @@trancount > 0 rollback; select @@trancount')).toBe(0);
  });

  test('IMPLICIT_TRANSACTIONS opens one at the first use of a table', async () => {
    expect(await value(a, 'set implicit_transactions on; select @@trancount')).toBe(0);
    expect(await value(a, 'delete t; select @@trancount')).toBe(1);
    expect(await value(a, 'rollback; select count(*) from t')).toBe(2);
  });

  test('a deadlock has one victim', async () => {
    await a.batch('begin tran; delete t where id = 1');
    await b.batch(`begin tran; update t set name = 'b' where id = 2`);
    const outcomes = await Promise.allSettled([
      a.batch('delete t where id = 2'),
      b.batch('delete t where id = 1'),
    ]);
    expect(outcomes.flatMap(({ reason }) => reason?.number ?? [])).toEqual([1205]);
  });
});

test('TypeORM initialises, queries, commits and rolls back', async () => {
  const Thing = new EntitySchema({
    name: 'Thing',
    tableName: 't',
    columns: { id: { type: 'int', primary: true }, name: { type: 'nvarchar' } },
  });
  const source = await new DataSource({
    type: 'mssql',
    url: server.url,
    options: { encrypt: false },
    entities: [Thing],
  }).initialize();
  onTestFinished(() => source.destroy());
  const things = source.getRepository(Thing);
  await source.transaction((manager) => manager.save(Thing, { id: 3, name: 'three' }));
  const undone = source.transaction('SERIALIZABLE', async (manager) => {
    await manager.transaction((inner) => inner.delete(Thing, { id: 3 }));
    throw new Error('undo');
  });
  await expect(undone).rejects.toThrow('undo');
  await things.update({ id: 1 }, { name: 'uno' });
  expect(await things.count()).toBe(3);
  expect(await things.findOneBy({ id: 1 })).toEqual({ id: 1, name: 'uno' });
  expect(
    await things
      .createQueryBuilder('x')
      .where('x.id > :id', { id: 1 })
      .orderBy('x.id', 'DESC')
      .limit(1)
      .getMany(),
  ).toEqual([{ id: 3, name: 'three' }]);
  expect(await source.query('select name from t where id = @0', [2])).toEqual([{ name: 'two' }]);
});

describe('what a pool has to clean up or survive', () => {
  const reset = async (session) => {
    const connection = await rawConnection(session);
    await new Promise((resolve, reject) => connection.reset((error) => (error ? reject(error) : resolve())));
  };

  test("a trigger's id and context stay on the session until a reset", async () => {
    await a.batch(`create table parent (id int identity primary key, n int);
      create table audit (id int identity, n int); insert audit values (0)`);
    await a.batch(`create trigger audited on parent after insert as
      insert audit values (1); exec sp_set_session_context 'seen', 1`);
    const observe = "select scope_identity() a, @@identity b, session_context(N'seen') c";
    await a.batch('insert parent values (7)');
    expect(await rows(a, observe)).toEqual([[1, 2, 1]]);
    await reset(a);
    expect(await rows(a, observe)).toEqual([[null, null, null]]);
  });

  test('THROW in a CATCH block ends the batch with the first error', async () => {
    await fails(a.batch('begin try select 1 / 0 end try begin catch throw; end catch; delete t'), 8134);
    expect(
      await value(
        a,
        'begin try delete t where 1 / 0 = 1 end try begin catch end catch select count(*) from t',
      ),
    ).toBe(2);
  });

  test('a datetime differs from the datetime2 that prints the same', async () => {
    const equal = (text) =>
      value(
        a,
        `select case when cast('${text}' as datetime) = cast('${text}' as datetime2(3)) then 1 else 0 end`,
      );
    expect([await equal('2024-01-01T00:00:00.003'), await equal('2024-01-01T00:00:00.010')]).toEqual([0, 1]);
  });

  test('ISNULL cuts to the type of its first argument', async () => {
    expect(
      await rows(a, "declare @p nvarchar(1); select isnull(@p, N'abc') a, coalesce(@p, N'abc') b"),
    ).toEqual([['a', 'abc']]);
  });

  test('a session that impersonates cannot be reset', async () => {
    await a.batch("execute as user = 'ann'");
    await fails(reset(a), 18059);
  });

  test('fails sessions and logins on demand', async () => {
    server.breakSessions(40197);
    await fails(a.batch('select 1'), 40197);
    server.faults.loginError = 40613;
    await expect(connect()).rejects.toThrow(/40613/);
  });
});
