import { PoolError, type Statement } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import pg from 'pg';
import type { ClientQueue } from './client-queue.js';
import { endsWithSync, type Queued } from './internals.js';
import { isQueryPatched } from './patches.js';
import type { Opened, Sender } from './sender.js';
import { SYNC } from './wire/exchange.js';
import { BEGIN, COMMIT } from './wire/script.js';

/** A query that writes its own messages: pg's Query, a cursor or a COPY stream. */
export interface Foreign {
  readonly query: Queued;
  /** `undefined` if it has no text that the pool can read. */
  readonly statement: Statement | undefined;
  /** One of the pool's own, which leaves the session as it was. */
  readonly isOwn: boolean;
  submit(): unknown;
  /** The server has skipped what `submit` wrote. */
  wasSkipped(): void;
}

/** Sends a query of pg's whose turn has come, behind the preface. Returns an error if nothing was sent. */
export function sendForeign(sender: Sender, queue: ClientQueue, foreign: Foreign): unknown {
  const { query, statement, isOwn } = foreign;
  const { link } = sender;
  const submit = () => {
    if (!isOwn) sender.cleanliness.note(statement);
    return foreign.submit();
  };
  if (link === undefined) return submit();

  const fail = (error: unknown) => queue.failTurn(error, sender.status);
  const later = (send: () => unknown) => () => {
    // If the link has gone in the meantime, pg has failed the query.
    const error = sender.link && send();
    if (error) fail(error);
  };
  const again = later(() => sendForeign(sender, queue, foreign));
  // A COPY stream takes over the socket, and with it any answer that is still to come.
  const followsAtOnce = isOrdinary(query);
  if (sender.isBlocked || (sender.hasBackgroundWork && !followsAtOnce)) {
    sender.afterBackground(again);
    return undefined;
  }
  if (isOwn && !sender.isDirect) return submit();

  let opened: Opened;
  try {
    opened = sender.open(statement, false);
  } catch (error) {
    return error;
  }
  const { exchange } = opened;
  if (exchange.mark === 0) {
    if (exchange.messages.length === 0 && !sender.hasBackgroundWork) return submit();
    // It marks where pg's part of the answer starts, and fails if what went before has left a transaction.
    exchange.add(BEGIN).add(COMMIT);
    opened = { ...opened, preface: { ...opened.preface, end: exchange.mark } };
  }
  if (!sender.isDirect && sender.status === 'I' && (!followsAtOnce || sender.backend.balancesReads)) {
    return new PoolError(
      'POOL_UNSUPPORTED',
      'behind this pooler, a cursor, COPY or named query can have settings only inside a transaction.',
    );
  }

  const onEnd = (passed: () => void) => (): void => {
    if (!exchange.handsOver || exchange.error !== undefined) sender.setStatus(exchange.status);
    const outcome = sender.recover(opened);
    if (exchange.isLost) return;
    if (exchange.error === undefined) return passed();
    foreign.wasSkipped();
    if (outcome === 'retry') again();
    else fail(exchange.error);
  };
  if (!followsAtOnce) {
    sender.send(exchange.sync(), onEnd(later(submit)));
    return undefined;
  }

  exchange.handsOver = true;
  exchange.isSynced = endsWithSync(query) === true;
  link.inOneWrite(() => {
    sender.send(exchange, onEnd(ignore));
    const error = submit();
    if (!error) return;
    // pg has written nothing, so the preface ends by itself.
    exchange.handsOver = false;
    exchange.isSynced = true;
    exchange.onEnd = onEnd(() => fail(error));
    link.write(SYNC);
  });
  return undefined;
}

/** It is written in one go, and answered with one ReadyForQuery. */
function isOrdinary(query: Queued): boolean {
  const isPlain = Object.getPrototypeOf(query) === pg.Query.prototype && !query.rows && !isQueryPatched();
  return isPlain && endsWithSync(query) !== undefined;
}
