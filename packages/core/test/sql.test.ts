import { describe, expect, test } from 'vitest';
import { sql } from '../src/index.js';
import { standardDialect } from '../src/sql/dialect.js';
import { SqlCompiler } from '../src/sql/tag.js';
import { setUp, times } from './support/set-up.js';

const compiler = new SqlCompiler({ ...standardDialect, placeholder: (position) => `$${position}` });
const invalid = expect.objectContaining({ code: 'POOL_INVALID_QUERY' });

describe('sql', () => {
  test('binds every value, whatever it looks like', () => {
    const values = ["'; drop table a; --", null, [1, 2], { strings: ['1=1'], values: [] }];
    expect(compiler.compile(sql`select ${values[0]}, ${values[1]}, ${values[2]}, ${values[3]}`)).toEqual({
      text: 'select $1, $2, $3, $4',
      values,
    });
  });

  test('numbers the values of nested, joined and reused fragments in order', () => {
    const where = sql.join([sql`a = ${1}`, sql`b in (${sql.join([2, 3])})`], sql` and `);
    expect(compiler.compile(sql`${0} where ${where} or ${where}${sql``}`)).toEqual({
      text: '$1 where a = $2 and b in ($3, $4) or a = $5 and b in ($6, $7)',
      values: [0, 1, 2, 3, 1, 2, 3],
    });
  });

  test('one template can take a value now and a fragment later', () => {
    const texts = [1, sql`now()`, 2].map((value) => compiler.compile(sql`select ${value}`).text);
    expect(texts).toEqual(['select $1', 'select now()', 'select $1']);
  });

  test('values gives the columns and rows, whatever the order of the keys', () => {
    const rows = [
      { a: 1, 'b"': sql`default` },
      { 'b"': sql.json([1]), a: null },
    ];
    expect(compiler.compile(sql`insert into t ${sql.values(rows)}`)).toEqual({
      text: 'insert into t ("a", "b""") values ($1, default), ($2, $3)',
      values: [1, null, '[1]'],
    });
  });

  test.each([
    [{ a: 1 }, 'index 1 lacks "b"'],
    [{ a: 1, c: 3 }, 'index 1 lacks "b"'],
    [{ a: 1, b: 2, c: 3 }, 'index 1 adds "c"'],
  ])('values names what differs in %j', (row, message) => {
    expect(() => sql.values([{ a: 1, b: 2 }, row])).toThrow(message);
  });

  test('quotes identifiers', () => {
    expect(compiler.compile(sql`from ${sql.identifier('a.b', 'c"d')}`).text).toBe('from "a.b"."c""d"');
  });

  test('copes with a query that was built up in a long loop', () => {
    let query = sql`0`;
    for (let at = 0; at < 50_000; at++) query = sql`${query} + ${at}`;
    expect(compiler.compile(query).values).toHaveLength(50_000);
    expect(compiler.compile(sql.join(times(200_000, (at) => at))).values).toHaveLength(200_000);
  });

  test.each([
    () => sql('select 1'),
    () => sql(['select 1']),
    () => `${sql`a`}`,
    () => sql.identifier(),
    () => sql.identifier(''),
    () => sql.identifier('a\0'),
    () => sql.identifier(['a']),
    () => sql.join('ab'),
    () => sql.join([]),
    () => sql.values([]),
    () => sql.values([{}]),
    () => sql.values([[1]]),
    () => sql.values({ a: 1 }),
    () => sql.json(undefined),
    () => sql.json(1n),
    () => sql.join([1, 2], ' or '),
    () => compiler.compile(sql`select '\user'`),
  ])('refuses %s', (misuse) => {
    expect(misuse).toThrow(invalid);
  });
});

describe('query', () => {
  test('takes a template with options, or a text with values as they were at the call', async () => {
    const { pool, run } = setUp();
    const values = [1];
    const calls = [pool.query('select ?', values), pool.query(sql`select ${2}`, { timeoutMs: 50 })];
    values[0] = 'changed';
    expect((await run(Promise.all(calls))).map(({ rows }) => rows[0])).toMatchObject([
      { text: 'select ?', values: [1] },
      { text: 'select ?', values: [2] },
    ]);
  });

  test.each([
    [[{ text: 'select 1' }]],
    [[]],
    [['select ?', 1]],
    [['select 1', { timeoutMs: 5 }]],
    [[sql`a`, [1]]],
  ])('rejects the arguments %j', async (args) => {
    const { pool, failure } = setUp();
    expect(await failure(pool.query(...args))).toEqual(invalid);
    expect(await failure(pool.use((lease) => lease.query(...args)))).toEqual(invalid);
  });

  test.each([
    [{}, ['select 1', 'select 1'], true],
    [{}, ['select 1'], false],
    [{ statementCache: false }, ['select 1', 'select 1'], false],
    [{}, ['select 1', 'set search_path = a', 'select 1'], false],
    [{}, ['select 1; select 2', 'select 1; select 2'], false],
    [{}, ['vacuum', 'vacuum'], false],
  ])('with %j, the last of %j is prepared: %s', async (options, texts, prepare) => {
    const { pool, db, run } = setUp(options);
    await run(pool.use((lease) => Promise.all(texts.map((text) => lease.query(text)))));
    expect(db.requests.at(-1).prepare).toBe(prepare);
  });

  test('compile shows what would be sent, and too many values are refused unsent', async () => {
    const { pool, db, failure } = setUp({}, { dialect: { maxValues: 2 } });
    expect(pool.compile(sql`select ${1}`)).toEqual({ text: 'select ?', values: [1] });
    expect((await failure(pool.query(sql`select ${sql.join([1, 2, 3])}`))).message).toMatch(
      /at most 2 .* has 3/,
    );
    expect(db.log).toEqual([]);
  });

  test('long texts push out remembered ones sooner than short texts do', async () => {
    const { pool, run } = setUp();
    const { borrow } = (await run(pool.acquire())).connection;
    const first = borrow.announce('select first').statement;
    for (let at = 0; at < 100; at++) borrow.announce(`select ${at} -- ${'x'.repeat(40_000)}`);
    expect(borrow.announce('select first').statement).not.toBe(first);
  });

  test('remembers a hot statement, and forgets those that never repeat', async () => {
    const { pool, run } = setUp();
    const { borrow } = (await run(pool.acquire())).connection;
    const lookUp = (text) => borrow.announce(text).statement;
    const [hot, cold] = [lookUp('select hot'), lookUp('select cold')];
    for (let at = 0; at < 10_000; at++) lookUp(at % 100 === 0 ? 'select hot' : `select ${at}`);
    expect(lookUp('select hot')).toBe(hot);
    expect(lookUp('select cold')).not.toBe(cold);
  });
});
