import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { hintsOf } from '../src/sql/hints.js';
import { withoutValues } from '../src/sql/redact.js';
import { isPlainRead } from '../src/sql/statement.js';

const SYNTAX = {
  postgres: {
    dollarQuotes: true,
    knownFunctions: ['now'],
    sessionWords: {
      set_config: 'setting',
      pg_advisory_lock: 'lock',
      pg_advisory_unlock: 'unlock',
      temp: 'temporary',
      currval: 'last-id',
      nextval: 'next-id',
    },
  },
  mysql: {
    hashComments: true,
    doubleQuotedStrings: true,
    backslashEscapes: true,
    backtickIdentifiers: true,
    sessionVariables: true,
    sessionWords: {
      lock: 'lock-command',
      unlock: 'unlock',
      get_lock: 'lock',
      last_insert_id: 'earlier-result',
      global: 'global',
    },
  },
  tsql: {
    bracketIdentifiers: true,
    statementStarts: ['exec', 'use', 'declare', 'begin', 'commit', 'create'],
    sessionWords: {
      '#': 'temporary',
      sp_getapplock: 'lock',
      scope_identity: 'last-id',
      sp_set_session_context: 'setting',
    },
  },
};
const hints = (name, text) => hintsOf(text, SYNTAX[name]);
const shown = (name, text) => withoutValues(text, SYNTAX[name], 200);

const doubled = (open, close) => (body) => open + body.replaceAll(close, close + close) + close;
const oneLine = (start) => (body) => `${start}${body.replace(/[\r\n]/g, ' ')}\n`;
const blockComment = (body) => `/* ${body.replaceAll('*', '* ').replaceAll('/', '/ ')} */`;

/** How each server writes any text as a string or name, and as a comment; and what changes its session. */
const LANGUAGES = {
  postgres: {
    quotes: [doubled("'", "'"), doubled('"', '"'), (body) => `$body$${body}$body$`],
    escapes: [(body) => `E'${body.replace(/['\\]/g, '\\$&')}'`],
    comments: [oneLine('--'), blockComment],
    changes: ['; set role admin', ", set_config ( 'a' , 'b' , false )", ', app . lower ( 1 )', 'into temp t'],
  },
  mysql: {
    quotes: [doubled("'", "'"), doubled('"', '"'), doubled('`', '`')],
    escapes: [
      (body) => `'${body.replace(/['\\]/g, '\\$&')}'`,
      (body) => `"${body.replace(/["\\]/g, '\\$&')}"`,
    ],
    comments: [oneLine('-- '), oneLine('#'), blockComment],
    changes: ['; use other', ', @a := 1', 'into @a', ", get_lock ( 'a' , 1 )", '/*!,@a:=1*/'],
  },
  tsql: {
    quotes: [doubled("'", "'"), doubled("N'", "'"), doubled('"', '"'), doubled('[', ']')],
    escapes: [],
    comments: [oneLine('--'), blockComment],
    changes: ['set nocount on', 'use other', 'exec sp_setapprole', 'into #t', '; open symmetric key k'],
  },
};
const PIECES = [
  ...`' " \` [ ] ; ( ) # $$ $a$ -- /* */ /*! := update into f( x`.split(' '),
  ' ',
  '\n',
  'set a',
];
const textOf = (pieces) =>
  fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(''));
const written = (forms, body) => fc.tuple(fc.constantFrom(...forms), body).map(([form, text]) => form(text));
const runs = { seed: 1, numRuns: Number(process.env.POOL_MODEL_RUNS ?? 500) };

describe.each(Object.entries(LANGUAGES))('%s', (name, { quotes, escapes, comments, changes }) => {
  const plain = textOf(PIECES);
  const hostile = textOf([...PIECES, '\\', '\\', '\r']);
  /** The words in any letter case, with white space or comments between them and a value for each `?`. */
  const spelled = (statement, value, comment) => {
    const gap = fc.oneof(
      fc.constantFrom(' ', '\t', '\r\n'),
      comment.map((text) => ` ${text}`),
    );
    const word = (text) =>
      text === '?'
        ? value
        : fc.constantFrom(
            text,
            text.toUpperCase(),
            text.replace(/^./, (c) => c.toUpperCase()),
          );
    return fc
      .tuple(...statement.split(' ').flatMap((text) => [gap, word(text)]))
      .map((parts) => parts.join(''));
  };

  test('no quoting, comment or letter case makes a change look like a plain read', () => {
    // On MySQL a backslash before a quote escapes it.
    const value = fc.oneof(
      written(quotes, name === 'mysql' ? plain : hostile),
      ...escapes.map((form) => hostile.map(form)),
    );
    const statements = changes.map((change) =>
      spelled(`select ? , ? ${change}`, value, written(comments, hostile)),
    );
    const property = fc.property(fc.oneof(...statements), written(comments, hostile), (text, tail) => {
      expect(isPlainRead(hints(name, `${text} ${tail}`))).toBe(false);
    });
    fc.assert(property, runs);
  });

  test('what stands in quotes and comments, and letter case, change no hint', () => {
    const cases = [
      ['select ? , count ( * ) from t where a in ( ? ) ;', 'read', false],
      ['select ? from t for update', 'write', false],
      ['insert into t ( a ) values ( ? )', 'write', false],
      ['update t set a = ?', 'write', false],
      ['begin transaction', 'begin', false],
      ['set a = ?', 'session', true],
    ].map(([statement, kind, changesSession]) =>
      fc.tuple(
        spelled(statement, written(quotes, plain), written(comments, plain)),
        fc.constant({ kind, changesSession }),
      ),
    );
    const property = fc.property(fc.oneof(...cases), ([text, traits]) => {
      expect(hints(name, text)).toMatchObject(traits);
    });
    fc.assert(property, runs);
  });

  test('a report shows nothing of a string or a comment', () => {
    const secret = fc.tuple(hostile, hostile).map((around) => around.join('hunter2'));
    const strings = [
      (body) => quotes[0](name === 'mysql' ? body.replaceAll('\\', '\\\\') : body),
      ...escapes,
    ];
    const statement = spelled('select ? , ?', written(strings, secret), written(comments, secret));
    fc.assert(
      fc.property(statement, (text) => !shown(name, text).includes('hunter2')),
      runs,
    );
  });
});

test.each([
  ['postgres', 'select now(), coalesce(a, $1)::numeric(10, 2) from t where exists (select 1)', 'read'],
  ['postgres', 'with recursive a(n) as (values (1)) select sum(n) over (order by n) from a', 'read'],
  ['postgres', '(select 1) union (select 2);', 'read'],
  ['postgres', 'select "update", updated_at, currval, temp from t', 'read'],
  ['postgres', 'with a as (delete from t returning *) select * from a', 'write'],
  ['postgres', 'with a as (select 1) insert into t select * from a', 'write'],
  ['postgres', 'select * from t for key share', 'write'],
  ['postgres', 'insert into app.t (a) values ($1) on conflict (a) do update set a = 2', 'write'],
  ['postgres', 'start transaction isolation level serializable, read only', 'begin'],
  ['postgres', 'rollback to savepoint a', 'savepoint'],
  ['postgres', 'ROLLBACK;', 'rollback'],
  ['postgres', 'end', 'commit'],
  ['postgres', 'set local a = 1', 'local'],
  ['postgres', 'select 1; select 2', 'other'],
  ['postgres', 'commit and chain', 'other'],
  ['postgres', '', 'other'],
  ['mysql', "insert ignore into `t` (a) values ('it\\'s')", 'write'],
  ['mysql', 'set global max_connections = 5', 'other'],
  ['mysql', "grant all on a.* to 'app'@'%'", 'other'],
  ['tsql', 'select top (5) [set] from t where a = @p1', 'read'],
  ['tsql', 'update t set a = 1', 'write'],
  ['tsql', 'set @out = @n * 2', 'other'],
])('%s: %j is a %s that shows nothing more', (name, text, kind) => {
  expect(hints(name, text)).toMatchObject({
    kind,
    callsUnknown: false,
    changesSession: false,
    readsSession: false,
  });
});

test.each([
  ['postgres', 'select pg_catalog.pg_advisory_lock(1)', 'lock'],
  ['postgres', 'select pg_advisory_lock(1); select 1', 'lock'],
  ['postgres', 'select pg_advisory_lock(1); delete from t; select pg_advisory_unlock(1)', undefined],
  ['postgres', `select "set_config"('a', lower('b'), false)`, 'setting'],
  ['postgres', "select set_config('a', lower('b'), true)", undefined],
  ['postgres', "select set_config('search_path', '', false); create table a.t (n int)", undefined],
  ['postgres', 'create temp table t (a int)', 'temporary table'],
  ['postgres', 'select 1 into temp t', 'temporary table'],
  ['postgres', 'create temp table t (a int) on commit drop', undefined],
  ['postgres', 'create table temp (a int)', undefined],
  ['postgres', 'insert into temp values (1)', undefined],
  ['postgres', "select currval('s')", 'earlier result'],
  ['postgres', "select nextval('s'), currval('s')", undefined],
  ['postgres', "insert into t (id, path) values (default, currval('s'))", undefined],
  ['postgres', "create view v as select currval('s'), pg_advisory_lock(1)", undefined],
  ['mysql', 'insert into child values (LAST_INSERT_ID ( ))', 'earlier result'],
  ['mysql', 'update seq set id = last_insert_id(id + 1)', undefined],
  ['mysql', 'insert into t values (1); select last_insert_id()', undefined],
  ['mysql', "/*!50000 select get_lock('a', 1) */", 'lock'],
  ['mysql', 'lock tables t write', 'lock'],
  ['mysql', 'lock tables t write; insert into t values (1); unlock tables', undefined],
  ['mysql', 'select * from t lock in share mode', undefined],
  ['tsql', 'select scope_identity()', 'earlier result'],
  ['tsql', 'insert t values (1) select scope_identity()', undefined],
  ['tsql', "exec sp_getapplock 'a', 'Exclusive', 'Session'", 'lock'],
  ['tsql', "begin tran exec sp_getapplock 'a', 'Exclusive' delete t commit", undefined],
  ['tsql', "exec sp_set_session_context 'a', 1", 'setting'],
  ['tsql', "exec sp_set_session_context 'a', 1 select 1", undefined],
  ['tsql', "create trigger t on x after insert as begin tran; exec sp_getapplock 'a'", undefined],
  ['tsql', 'create table #t (a int)', 'temporary table'],
  ['tsql', 'create table #t (a int) insert #t values (1) select * from #t', undefined],
  ['tsql', 'select a into #t from u select * from #t', undefined],
])('%s: %j needs other calls for: %s', (name, text, need) => {
  expect(hints(name, text).needsSession).toBe(need);
});

test.each([
  ['set @a = 1, @b = @c', ['a', 'b'], ['c']],
  ['select @n := @n + 1 from t', ['n'], []],
  ['select 1, 2 into @a, @B from t where x = @c', ['a', 'b'], ['c']],
  ['call total(@n)', ['n'], []],
  ['select @@version', [], []],
])('%j assigns %j and reads %j', (text, variablesSet, variablesRead) => {
  expect(hints('mysql', text)).toMatchObject({ variablesSet, variablesRead });
});

test.each([
  ['postgres', 'begin; insert into t values (1)', true],
  ['postgres', 'begin; insert into t values (1); commit', false],
  ['postgres', 'commit and chain', true],
  ['postgres', 'select case when a then 1 end', undefined],
  ['tsql', 'if 1 = 1 begin select 1; end', undefined],
])('%s: after %j a transaction is open: %s', (name, text, open) => {
  expect(hints(name, text).leavesTransaction).toBe(open);
});

test.each(["select '\\'; set role a; --'", 'select 1 /* /* */ */', "select 'open"])(
  '%j can be read in two ways, and may do anything',
  (text) => {
    expect(hints('postgres', text)).toMatchObject({ kind: 'other', single: false, changesSession: true });
  },
);

test('a huge text is read to its end only if it names an earlier result', () => {
  const text = `insert into t values ${'(1, 2), '.repeat(200_000)}`;
  expect(hints('mysql', `${text} (1, 2)`)).toMatchObject({ kind: 'other', changesSession: true });
  expect(hints('mysql', `${text} (1, last_insert_id())`).needsSession).toBe('earlier result');
});

// A scan that is quadratic takes hours on these, and one that recurses overflows.
test.each([
  ['postgres', '', '(', ''],
  ['postgres', '', 'a.', 'b()'],
  ['postgres', '', '$a ', ''],
  ['postgres', '$tag$', '$ta', '$tag$'],
  ['postgres', '', '/* ', ''],
  ['postgres', '', '@', ''],
  ['postgres', 'a', '$', ''],
  ['postgres', "'", '\\\\', "'"],
  ['mysql', "'", "ab''", "'"],
  ['mysql', '', '1234567,', '1'],
  ['mysql', '', ';  ', ''],
  ['tsql', '[', ']]', ']'],
])('%s: a megabyte of %j%j is scanned to the end', (name, start, piece, end) => {
  const text = `select ${start}${piece.repeat(900_000 / piece.length)}${end}`;
  expect(hints(name, `${text}; set role a`).changesSession).toBe(true);
  expect(shown(name, text).length).toBeLessThan(500);
});

test.each([
  ['postgres', 'begin; /* old: /* nested */ */ create table t (n int); commit'],
  ['postgres', "select set_config('search_path', '', false); /* /* */ */ create table a.t (n int)"],
  [
    'postgres',
    `set a = 1; -- ${'x'.repeat(5000)}\nset b = 2; insert into t values ${'(1), '.repeat(300_000)}(1)`,
  ],
  ['postgres', 'create function f() returns int language sql begin atomic select 1; end'],
  ['postgres', 'create rule r as on insert to t do also insert into temp values (1)'],
  ['mysql', "create procedure p() begin set @n = 1; select get_lock('a', 1); end"],
])('a migration is not taken for a statement that needs a session (%#)', (name, text) => {
  const read = hints(name, text);
  expect(read).toMatchObject({ kind: 'other', needsSession: undefined, variablesSet: [] });
  if (text.endsWith('end')) expect(read.leavesTransaction).toBeUndefined();
});
