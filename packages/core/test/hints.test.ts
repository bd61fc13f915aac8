import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Classifier } from '../src/queries/classify.js';
import { withoutValues } from '../src/queries/tokenize.js';

const SYNTAX = {
  postgres: { dollarQuotes: true, harmlessFunctions: ['now'], unbatchableFunctions: ['pg_notify'] },
  mysql: { hashComments: true, doubleQuotedStrings: true, backtickIdentifiers: true },
  tsql: { bracketIdentifiers: true, optionalSemicolons: true, unsafeWords: ['#', 'exec', 'use', 'declare'] },
};
const classify = (name, text) => new Classifier(SYNTAX[name]).classify(text);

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

  test('no quoting, comment or letter case hides a change to the session', () => {
    const value = written([...quotes, ...escapes], hostile);
    const statements = changes.map((change) =>
      spelled(`select ? , ? ${change}`, value, written(comments, hostile)),
    );
    const property = fc.property(fc.oneof(...statements), written(comments, hostile), (text, tail) => {
      expect(classify(name, `${text} ${tail}`).harmless).toBe(false);
    });
    fc.assert(property, runs);
  });

  test('what stands in quotes and comments, and letter case, change no verdict', () => {
    const cases = [
      ['select ? , count ( * ) from t where a in ( ? ) ;', 'read', true],
      ['select ? from t for update', 'write', true],
      ['insert into t ( a ) values ( ? )', 'write', true],
      ['update t set a = ?', 'write', true],
      ['begin transaction', 'begin', true],
      ['set a = ?', 'session', false],
    ].map(([statement, kind, harmless]) =>
      fc.tuple(
        spelled(statement, written(quotes, plain), written(comments, plain)),
        fc.constant({ kind, harmless }),
      ),
    );
    const property = fc.property(fc.oneof(...cases), ([text, traits]) => {
      expect(classify(name, text)).toMatchObject(traits);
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
      fc.property(statement, (text) => !withoutValues(text, SYNTAX[name]).includes('hunter2')),
      runs,
    );
  });
});

test.each([
  ['postgres', ''],
  ['postgres', 'create temp table t (a int)'],
  ['postgres', 'do $$ begin perform 1; end $$'],
  ['postgres', 'declare c cursor with hold for select 1'],
  ['postgres', 'explain analyze select f()'],
  ['postgres', "prepare transaction 'a'"],
  ['postgres', 'commit and chain'],
  ['postgres', 'begin; set role a'],
  ['postgres', 'select pg_advisory_lock(1)'],
  ['postgres', `select "set_config"('a', 'b', false)`],
  ['postgres', 'select "app".count(1)'],
  ['postgres', 'select 1 from f() as t(a)'],
  ['postgres', 'with a as (select f()) select 1'],
  ['postgres', 'insert into t select f()'],
  ['postgres', 'insert into t values (1) on conflict (a) do update set a = f(1)'],
  ['postgres', 'select count(*) filter (where f(a)) over (order by a) from t'],
  ['postgres', 'select 1 /* /* */ -- */ ; set role a'],
  ['postgres', "select 1 /* /* */ ' */ ; set role a; --'"],
  ['postgres', 'select 1 -- \r; set role a'],
  ['postgres', "select '\\'; set role a; --'"],
  ['postgres', "select E'\\''; set role a; --'"],
  ['postgres', 'select 1 as a$$; set role a; select 1 as b$$'],
  ['postgres', "select @$q$'$q$; set role a; --'"],
  ['postgres', 'select 1 # f(2)'],
  ['postgres', 'select a[f(1)]'],
  ['postgres', 'select 1 as é, ñ(1)'],
  ['mysql', 'select 1--@a:=1'],
  ['mysql', 'select 1 /*M!100000 , @a := 1 */'],
  ['mysql', 'select /*+ set_var(sql_mode = "") */ 1'],
  ['mysql', 'select 1abs(1)'],
  ['mysql', 'select `f`(1)'],
  ['mysql', 'select $$, f(1), $$'],
  ['mysql', 'select next value for s'],
  ['mysql', 'lock tables t write'],
  ['mysql', 'begin not atomic set @a = 1; end'],
  ['tsql', 'update t set a = 1 set nocount on'],
  ['tsql', 'select 1set nocount on'],
  ['tsql', 'select 1eset nocount on'],
  ['tsql', 'select 1\u00a0set nocount on'],
  ['tsql', "select [a]]'] set nocount on --'"],
  ['tsql', 'begin tran set nocount on'],
  ['tsql', 'save tran a use other'],
  ['tsql', 'select * from #t'],
])('%s: %j is not harmless', (name, text) => {
  expect(classify(name, text)).toMatchObject({ harmless: false, kind: expect.not.stringMatching('read') });
});

test.each([
  ['postgres', 'select now(), coalesce(a, $1)::numeric(10, 2) from t where exists (select 1)', 'read'],
  ['postgres', 'with recursive a(n) as (values (1)) select sum(n) over (order by n) from a', 'read'],
  ['postgres', '(select 1) union (select 2)', 'read'],
  ['postgres', 'select "update", updated_at from t', 'read'],
  ['postgres', 'with a as (delete from t returning *) select * from a', 'write'],
  ['postgres', 'select * from t for key share', 'write'],
  ['postgres', "select pg_notify('a', 'b')", 'write'],
  ['postgres', 'insert into app.t (a) values ($1) on conflict (a) do update set a = 2', 'write'],
  ['postgres', 'start transaction isolation level serializable, read only', 'begin'],
  ['postgres', 'rollback to savepoint a', 'savepoint'],
  ['postgres', 'ROLLBACK;', 'end'],
  ['postgres', 'select 1; select 2', 'other'],
  ['mysql', 'select * from t lock in share mode', 'write'],
  ['mysql', 'insert ignore into `t` (a) values (?)', 'write'],
  ['mysql', 'replace into t (a) values (?)', 'write'],
  ['tsql', 'select top (5) [set] from t where a = @p1', 'read'],
])('%s: %j is a harmless %s', (name, text, kind) => {
  expect(classify(name, text)).toMatchObject({ kind, harmless: true });
});

test.each(['set global max_connections = 5', "set password = 'a'", 'set statement a = 1 for select 1'])(
  '%j does more than change the session, so pool.query may run it',
  (text) => {
    expect(classify('mysql', text)).toMatchObject({ kind: 'other', harmless: false });
  },
);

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
])('%s: megabytes of %j%j are scanned to the end', (name, start, piece, end) => {
  const text = `select ${start}${piece.repeat(2_000_000 / piece.length)}${end}`;
  expect(classify(name, `${text}; set role a`).harmless).toBe(false);
  expect(withoutValues(text, SYNTAX[name]).length).toBeLessThan(500);
});
