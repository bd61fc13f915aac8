import { errorField, isOneQuery } from '@pool/core/adapter';
import { serialize } from 'pg-protocol';
import type { Call } from './call.js';
import { mayBeStaleStatement } from './errors.js';
import type { Sender } from './sender.js';
import { sessionHintsOf } from './session/hints.js';
import { affectsPlans } from './session/settings.js';
import type { Exchange } from './wire/exchange.js';
import type { Reply } from './wire/reply.js';
import { bind, freshName, Script } from './wire/script.js';

const DESCRIBE = serialize.describe({ type: 'P' });
const EXECUTE = serialize.execute();

const GUARD = freshName();
const SAVEPOINT = new Script(`savepoint ${GUARD}`);
const RELEASE = new Script(`release ${GUARD}`);
/** Saves a transaction from a prepared statement that has gone stale. */
export const UNDO_BIND = new Script(`rollback to ${GUARD}`, `release ${GUARD}`);
const DESCRIBE_GUARDED = serialize.describe({ type: 'P', name: GUARD });
const EXECUTE_GUARDED = Buffer.concat([
  serialize.execute({ portal: GUARD }),
  serialize.close({ type: 'P', name: GUARD }),
]);

/** How a statement may be written. */
export type Form =
  /** As pg would: a text without values goes in the simple protocol. */
  | 'alone'
  /** In the extended protocol, so that more can follow before the Sync. */
  | 'followed';

/** Adds a user's statement to an exchange, prepared if that is safe. */
export function writeCall(
  sender: Sender,
  exchange: Exchange,
  call: Call,
  reply: Reply,
  form: Form,
  inTransaction: boolean,
): void {
  const { messages } = exchange;
  const prepared = (call.prepared = preparedFor(sender, call));
  call.reply = reply;
  sender.cleanliness.note(call.request.statement);
  reply.shape = prepared?.shape;

  if (prepared === undefined) {
    reply.isSimple = form === 'alone' && call.wireValues.length === 0;
    if (reply.isSimple) messages.push(serialize.query(call.text));
    else messages.push(serialize.parse({ text: call.text }), bind('', call.wireValues), DESCRIBE, EXECUTE);
    call.bindsAt = exchange.mark;
  } else if (inTransaction) {
    // A stale statement fails at Bind. It runs outside the savepoint, and so takes no subtransaction id.
    exchange.add(SAVEPOINT);
    prepared.makeReady(messages);
    messages.push(bind(prepared.name, call.wireValues, GUARD));
    call.bindsAt = exchange.mark;
    exchange.add(RELEASE);
    if (reply.shape === undefined) messages.push(DESCRIBE_GUARDED);
    messages.push(EXECUTE_GUARDED);
  } else {
    prepared.makeReady(messages);
    messages.push(bind(prepared.name, call.wireValues));
    if (reply.shape === undefined) messages.push(DESCRIBE);
    messages.push(EXECUTE);
    call.bindsAt = exchange.mark;
  }
  exchange.expect(reply);
}

/** Keeps what a run has shown of a prepared statement. After an error, its Parse may have been skipped. */
export function learnFrom(sender: Sender, { prepared, reply }: Call): void {
  if (prepared === undefined) return;
  if (reply?.tag) prepared.learn(reply.shape);
  else if (prepared.shape === undefined) sender.cache.drop(prepared);
}

/** Whether the prepared statement failed where the plain one may work. Nothing runs before Bind succeeds. */
export function wentStale(sender: Sender, exchange: Exchange, call: Call): boolean {
  const { prepared, reply } = call;
  if (prepared === undefined || reply?.isBound || exchange.at !== call.bindsAt) return false;
  if (!mayBeStaleStatement(exchange.error)) return false;
  // A bad value may be meant for a column's new type, but is far more often just bad.
  if (errorField(exchange.error, 'code')?.startsWith('22')) return true;
  sender.cache.drop(prepared);
  sender.server.plans.revoke(call.request.statement);
  return true;
}

/** Whether one of the pool's own statements ahead of the call was gone, as after a DEALLOCATE in a function. */
export function metLostScript(exchange: Exchange, call: Call): boolean {
  return exchange.at < call.bindsAt && errorField(exchange.error, 'code') === '26000';
}

function preparedFor(sender: Sender, call: Call) {
  const { statement, prepare } = call.request;
  if (!prepare || call.isPlain || call.text !== statement.text || !sender.allowsPipelining) return undefined;
  if (
    !isOneQuery(statement) ||
    sessionHintsOf(statement).runsCode ||
    statement.changesSession ||
    sender.status === 'E'
  )
    return undefined;
  if (sender.cleanliness.alteredPlans || affectsPlans(call.settings ?? sender.settings.wanted))
    return undefined;
  const plan = sender.server.plans.planFor(statement, call.wireValues.length);
  return plan && sender.cache.use(plan);
}
