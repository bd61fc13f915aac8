import { onlyAffectsSession } from '../sql/hints.js';
import type { SessionNeed } from '../sql/statement.js';
import type { SessionContext } from './context.js';
import type { Request } from './request.js';

const MOST_VARIABLES = 1000;
const WHAT_IT_DOES: Record<SessionNeed, string> = {
  lock: 'takes a session lock',
  setting: 'makes a session-level setting',
  'temporary table': 'makes a temporary table',
  'earlier result': 'reads what an earlier statement left in its session',
};

/** For each pool, the session variables that queries on the pool itself have assigned. */
const assigned = new WeakMap<SessionContext, Set<string>>();

function needOf({ statement, values }: Request): SessionNeed | undefined {
  // Whether a setting is local may be one of the values.
  return statement.needsSession === 'setting' && values?.includes(true) ? undefined : statement.needsSession;
}

/** Throws for a query on the pool itself that cannot work, because no other call shares its session. */
export function checkStandsAlone(context: SessionContext, request: Request): void {
  const { kind, needsSession, readsSession } = request.statement;
  if ((kind === 'read' || kind === 'write') && needsSession === undefined && !readsSession) return;
  const problem = whyNotAlone(context, request);
  if (problem === undefined) return;
  const message = `this statement ${problem}, and a query on the pool itself shares its session with no other. ${context.rules.sessionAdvice}`;
  throw context.env.error('POOL_SESSION_STATEMENT', message);
}

function whyNotAlone(context: SessionContext, request: Request): string | undefined {
  const { statement, settings } = request;
  const { kind, variablesRead, variablesSet } = statement;
  if (kind === 'begin') return 'opens a transaction';
  if (kind === 'commit' || kind === 'rollback')
    return context.rules.allowsStrayEnd ? undefined : 'ends a transaction';
  if (context.env.config.sessionReset === 'never') return undefined;
  if (onlyAffectsSession(statement)) return 'only changes a session';
  const need = needOf(request);
  if (need !== undefined) return WHAT_IT_DOES[need];

  // A variable may as well come from set-up, so only one that an earlier call assigned is known to be lost.
  const names = assigned.get(context) ?? new Set();
  const isGiven = (name: string) =>
    Object.keys(settings ?? {}).some((key) => key.replace('@', '').toLowerCase() === name);
  const lost = variablesRead.find((name) => names.has(name) && !isGiven(name));
  if (lost !== undefined) return `reads the variable @${lost} of an earlier call`;
  for (const name of variablesSet) if (names.size < MOST_VARIABLES) assigned.set(context, names.add(name));
  return undefined;
}

/** Whether the text shows a change that stays on the session after its transaction. */
export function leavesChange(request: Request): boolean {
  const { kind, needsSession } = request.statement;
  if (kind === 'session' || kind === 'listen') return true;
  return needsSession !== undefined && needsSession !== 'earlier result' && needOf(request) !== undefined;
}

export function sharedSessionRefusal({ env }: SessionContext): Error {
  const message =
    'this statement changes a session that a transaction pooler lends to other clients, and nothing can undo ' +
    'that. Use the settings option, or SET LOCAL and transaction-level locks inside a transaction. ' +
    "If the pooler is in session mode, say so with pooler: 'session'.";
  return env.error('POOL_SESSION_STATEMENT', message);
}
