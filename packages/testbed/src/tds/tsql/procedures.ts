import { SqlError } from '../errors.js';
import type { Procedure, Session } from '../session.js';
import { INT, NULL, toText, type Typed } from '../values.js';
import { getAppLock, releaseAppLock } from './app-locks.js';
import { beginWrite, locate, openTable } from './catalog.js';
import { define } from './definitions.js';
import {
  assign,
  matchArguments,
  procedure,
  variable,
  type Action,
  type Parameter,
  type Statement,
} from './execution.js';
import { evaluate, parseValue } from './expressions.js';
import { grammar } from './grammar.js';
import { Tokens, type Path } from './tokens.js';
import { addTrigger } from './writes.js';

function parseParameters(tokens: Tokens): Parameter[] {
  if (tokens.finished || tokens.sees('as')) return [];
  return tokens.list(() => {
    const name = tokens.take('variable') ?? tokens.fail();
    tokens.accept('as');
    const type = tokens.type();
    const fallback = tokens.accept('=') ? parseValue(tokens) : undefined;
    const output = tokens.accept('output', 'out') !== undefined;
    return { name, type, output, fallback: fallback && ((frame) => evaluate(frame, fallback)) };
  });
}

const textOf = (argument: Typed | undefined, fallback = ''): string =>
  argument ? toText(argument) : fallback;

function compile(source: Typed | undefined, declarations?: Typed): Procedure {
  const tokens = new Tokens(textOf(declarations));
  const parameters = parseParameters(tokens);
  if (!tokens.finished) tokens.fail();
  return procedure(parameters, grammar.batch(textOf(source)), 8178);
}

function preparedStatement(session: Session, handle: Typed | undefined): Procedure {
  const found = session.prepared.get(Number(handle?.value));
  if (!found) throw new SqlError(8179, `Could not find prepared statement with handle ${textOf(handle)}.`);
  return found;
}

const SYSTEM_PROCEDURES: Partial<Record<string, Procedure>> = {
  sp_executesql(session, [source, declarations, ...args]) {
    session.instance.plans.add(`(${textOf(declarations)})${textOf(source)}`);
    return compile(source, declarations)(session, args);
  },
  sp_execute: (session, [handle, ...args]) => preparedStatement(session, handle)(session, args),
  sp_prepare(session, [handle, declarations, source]) {
    const id = session.instance.nextObjectId++;
    session.prepared.set(id, compile(source, declarations));
    if (handle) assign(handle, { type: INT, value: BigInt(id) });
    return 0;
  },
  sp_unprepare(session, [handle]) {
    preparedStatement(session, handle);
    session.prepared.delete(Number(handle?.value));
    return 0;
  },
  sp_set_session_context({ context }, args) {
    const [key, given, readOnly] = matchArguments(['@key', '@value', '@read_only'], args);
    if (typeof given?.value === 'string' && given.type.size === Infinity && given.value.length > 4000)
      throw new SqlError(15600, "An invalid parameter was specified for 'sp_set_session_context'.");
    if (context.get(textOf(key))?.readOnly) {
      throw new SqlError(
        15664,
        `Cannot set key '${textOf(key)}' in the session context. The key has been set as read_only for this session.`,
      );
    }
    context.set(textOf(key), {
      type: given?.type ?? NULL,
      value: given?.value ?? null,
      readOnly: Boolean(readOnly?.value),
    });
    return 0;
  },
  sp_getapplock(session, args) {
    const [name, mode, owner, timeout] = matchArguments(
      ['@Resource', '@LockMode', '@LockOwner', '@LockTimeout'],
      args,
    );
    const timeoutMs = Number(timeout?.value ?? session.options.lock_timeout);
    return getAppLock(
      session,
      textOf(name),
      textOf(mode).toLowerCase(),
      textOf(owner, 'transaction').toLowerCase(),
      timeoutMs,
    );
  },
  sp_releaseapplock(session, args) {
    const [name, owner] = matchArguments(['@Resource', '@LockOwner'], args);
    return releaseAppLock(session, textOf(name), textOf(owner, 'transaction').toLowerCase());
  },
};

export function findProcedure(session: Session, path: Path): Procedure {
  const { database, key } = locate(session, path);
  const found =
    (/^sp_/i.test(path[0]) ? SYSTEM_PROCEDURES[path[0].toLowerCase()] : undefined) ??
    database.procedures.get(key);
  if (!found) throw new SqlError(2812, `Could not find stored procedure '${path[0]}'.`);
  return found;
}

export function parseCreateProcedure(tokens: Tokens, replaces: boolean): Action {
  if (tokens.position > (replaces ? 4 : 2)) {
    throw new SqlError(
      111,
      "'CREATE/ALTER PROCEDURE' must be the first statement in a query batch.",
      'scope',
      15,
    );
  }
  const path = tokens.path();
  const parameters = tokens.sees('(')
    ? tokens.parenthesized(() => parseParameters(tokens))
    : parseParameters(tokens);
  tokens.expect('as');
  const created = procedure(parameters, grammar.statements(tokens), 201);
  return ({ session }) => {
    const { database, key } = beginWrite(session, path);
    const previous = replaces ? database.procedures.get(key) : undefined;
    if (previous && database.procedures.delete(key))
      session.log.push({ undo: () => database.procedures.set(key, previous) });
    define(session, database.procedures, key, created);
  };
}

/** AFTER triggers only, with no `inserted` and `deleted` tables. */
export function parseCreateTrigger(tokens: Tokens): Action {
  const [, , path] = [tokens.path(), tokens.expect('on'), tokens.path()];
  tokens.expect('after', 'for');
  const events = tokens.list(() => tokens.expect('insert', 'update', 'delete'));
  tokens.expect('as');
  const run = procedure([], grammar.statements(tokens), 201);
  return ({ session }) => addTrigger(openTable(session, path, 'write'), { events, run });
}

/** Consumes `@name =`. */
function parseTarget(tokens: Tokens): string {
  const name = tokens.sees('=', 1) ? tokens.take('variable') : undefined;
  if (name) tokens.expect('=');
  return name ?? '';
}

function parseArgument(tokens: Tokens) {
  const name = parseTarget(tokens);
  const outputTo = tokens.sees('output', 1) || tokens.sees('out', 1) ? tokens.take('variable') : undefined;
  if (outputTo) tokens.expect('output', 'out');
  return { name, outputTo: outputTo ?? '', source: outputTo ? undefined : parseValue(tokens) };
}

export function parseExecute(tokens: Tokens): Statement {
  if (tokens.sees('(')) {
    const source = tokens.parenthesized(() => parseValue(tokens));
    return async (frame) => {
      await compile(evaluate(frame, source))(frame.session, []);
    };
  }
  const [statusTo, path] = [parseTarget(tokens), tokens.path()];
  const given = tokens.seesValue() ? tokens.list(() => parseArgument(tokens)) : [];
  return async (frame) => {
    const args = given.map(({ name, outputTo, source }) => {
      const { type, value } = source ? evaluate(frame, source) : variable(frame, outputTo);
      return { name, outputTo, output: !source, type, value };
    });
    const status = await findProcedure(frame.session, path)(frame.session, args);
    for (const argument of args) if (argument.output) assign(variable(frame, argument.outputTo), argument);
    if (statusTo) assign(variable(frame, statusTo), { type: INT, value: BigInt(status) });
  };
}
