import { ignore } from '../errors.js';
import type { Timer } from '../time/clock.js';
import type { ActiveBorrow, BorrowFrame } from './borrow.js';
import { within, type Limits } from './limits.js';

/** If the transaction ahead sends nothing for this long, it is probably waiting for the one behind. */
const STANDSTILL_MS = 30_000;

/**
 * Waits until a transaction that was started beside this one has ended. A connection has one transaction at
 * a time, and only a call from inside a callback may become a savepoint of that callback's transaction.
 */
export async function waitForTurn(
  borrow: ActiveBorrow,
  caller: BorrowFrame | undefined,
  isKnownToBeBeside: boolean,
  limits: Limits | undefined,
): Promise<void> {
  const { context, session } = borrow;
  if (borrow.frame?.open && !isKnownToBeBeside)
    throw context.misuse('another nested transaction is open. Nest through its own `tx`, or await it first.');

  const waiting = ((caller ?? borrow).waiting ??= new Set());
  let wake: () => void = ignore;
  let timer: Timer | undefined;
  const turn = new Promise<void>((resolve, reject) => {
    waiting.add((wake = resolve));
    const watch = (activity: number) => {
      timer = context.env.clock.after(STANDSTILL_MS, () => {
        if (session.awaitsReply() || session.activity() !== activity) return watch(session.activity());
        reject(
          context.misuse('this transaction waits for another on its connection, which seems to wait for it.'),
        );
      });
    };
    watch(session.activity());
  });
  try {
    await (limits === undefined ? turn : within(context.env, limits, () => turn));
  } finally {
    timer?.cancel();
    waiting.delete(wake);
  }
}

/** Wakes the next call that waits to open a transaction in `caller`, or on the lease itself. */
export function passTurn(borrow: ActiveBorrow, caller: BorrowFrame | undefined): void {
  const { waiting } = caller ?? borrow;
  if (waiting === undefined || (borrow.frame !== caller && caller?.open !== false)) return;
  const [wake] = waiting;
  if (wake !== undefined && waiting.delete(wake)) wake();
}
