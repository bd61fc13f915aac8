import { setTimeout } from 'node:timers/promises';
import { SqlError, unsupported } from '../errors.js';
import type { Options, Session } from '../session.js';
import { toText } from '../values.js';
import { assign, variable, type Action, type Frame } from './execution.js';
import { evaluate, parseValue } from './expressions.js';
import { arithmetic } from './operators.js';
import type { Tokens } from './tokens.js';

const ISOLATION_LEVELS = [
  'read uncommitted',
  'read committed',
  'repeatable read',
  'serializable',
  'snapshot',
];

/** Settings that describe how this server always behaves. Any other value for them is refused. */
const FIXED_SETTINGS = [
  ...[
    'ansi_nulls',
    'ansi_null_dflt_on',
    'ansi_padding',
    'ansi_warnings',
    'arithabort',
    'concat_null_yields_null',
    'quoted_identifier',
  ].map((name) => `${name} on`),
  ...['cursor_close_on_commit off', 'numeric_roundabort off', 'dateformat mdy', 'language us_english'],
];

function parseOption(tokens: Tokens): Partial<Options> {
  if (tokens.accept(...FIXED_SETTINGS)) return {};
  if (tokens.accept('transaction isolation level'))
    return { isolation: ISOLATION_LEVELS.indexOf(tokens.expect(...ISOLATION_LEVELS)) + 1 };
  const numeric = tokens.accept('lock_timeout', 'datefirst', 'textsize');
  if (numeric) return { [numeric]: tokens.integer() };
  const flag = tokens.accept('xact_abort', 'implicit_transactions', 'nocount');
  if (flag) return { [flag]: Number(tokens.expect('on', 'off') === 'on') };
  throw unsupported(`this use of SET ${tokens.name()}`);
}

export function parseSet(tokens: Tokens): Action {
  const name = tokens.take('variable');
  if (!name) {
    const change = parseOption(tokens);
    return ({ session }) => Object.assign(session.options, change);
  }
  const [operator, source] = [tokens.expect('=', '+=', '-=').slice(0, -1), parseValue(tokens)];
  return (frame) => {
    const target = variable(frame, name);
    const current = { type: target.type, get: () => target.value };
    assign(
      target,
      evaluate(frame, operator ? (scope) => arithmetic(operator, current, source(scope)) : source),
    );
  };
}

export function parseDeclare(tokens: Tokens): Action {
  const declarations = tokens.list(() => {
    const name = tokens.take('variable') ?? tokens.fail();
    tokens.accept('as');
    return { name, type: tokens.type(), initial: tokens.accept('=') ? parseValue(tokens) : undefined };
  });
  return (frame) => {
    for (const { name, type, initial } of declarations) {
      frame.variables.set(name.toLowerCase(), { type, value: null });
      if (initial) assign(variable(frame, name), evaluate(frame, initial));
    }
  };
}

export function parseTransaction(tokens: Tokens, verb: 'begin' | 'commit' | 'rollback' | 'save'): Action {
  const name = tokens.accept('transaction', 'tran', 'work') ? tokens.optionalName() : undefined;
  if (verb === 'save' && !name) tokens.fail();
  return ({ session }) => {
    if (verb === 'begin') session.beginImplicitly();
    session[verb](name ?? '');
  };
}

export function parseUse(tokens: Tokens): Action {
  const name = tokens.name();
  return ({ session }) => session.use(session.instance.database(name));
}

export function parseWaitFor(tokens: Tokens): Action {
  const delay = parseValue(tokens);
  return (frame) => {
    const time = toText(evaluate(frame, delay));
    const [, hours, minutes, seconds = 0] =
      /^([01]?\d|2[0-3]):([0-5]?\d)(?::([0-5]?\d(?:\.\d{1,3})?))?$/.exec(time) ?? [];
    if (!hours)
      throw new SqlError(
        148,
        `Incorrect time syntax in time string '${time}' used with WAITFOR.`,
        'scope',
        15,
      );
    return setTimeout(((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * 1000, undefined, {
      signal: frame.session.signal,
    });
  };
}

function kill(session: Session, id: number): void {
  const victim = session.instance.sessions.get(id);
  if (session.transactionCount > 0)
    throw new SqlError(6115, 'KILL command cannot be used inside user transactions.');
  if (victim === session) throw new SqlError(6104, 'Cannot use KILL to kill your own process.');
  if (!victim) throw new SqlError(6106, `Process ID ${id} is not an active process ID.`);
  victim.kill();
}

export function parseKill(tokens: Tokens): Action {
  const id = tokens.integer();
  return ({ session }) => kill(session, id);
}

function parseErrorArguments(tokens: Tokens): (frame: Frame) => string[] {
  const args = tokens.list(() => parseValue(tokens));
  if (args.length !== 3) throw unsupported('THROW or RAISERROR without exactly three arguments');
  return (frame) => args.map((argument) => toText(evaluate(frame, argument)));
}

export function parseImpersonation(tokens: Tokens): Action {
  const user = tokens.take('string') ?? tokens.fail();
  return ({ session }) => (session.impersonates = user);
}

export function parseThrow(tokens: Tokens): Action {
  if (!tokens.seesValue()) {
    return ({ caught }) => {
      if (!caught) throw new SqlError(10704, 'A THROW without arguments must be in a CATCH block.', 'batch');
      throw new SqlError(caught.number, caught.message, 'batch', caught.severity, caught.state);
    };
  }
  const args = parseErrorArguments(tokens);
  return (frame) => {
    const [number, message = '', state] = args(frame);
    if (Number(number) >= 50000) throw new SqlError(Number(number), message, 'batch', 16, Number(state));
    throw new SqlError(35100, 'The error number in the THROW statement is outside the valid range.', 'batch');
  };
}

export function parseRaiseError(tokens: Tokens): Action {
  const args = tokens.parenthesized(() => parseErrorArguments(tokens));
  return (frame) => {
    const [message = '', severity, state] = args(frame);
    const error = new SqlError(50000, message, 'nothing', Number(severity), Number(state));
    if (error.severity > 18)
      throw new SqlError(2754, 'Error severity levels greater than 18 need the WITH LOG option.');
    throw error;
  };
}
