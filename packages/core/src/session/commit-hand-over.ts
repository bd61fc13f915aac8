import { ignore } from '../errors.js';
import type { Connector } from '../pool/connector.js';
import type { Heartbeat } from '../pool/heartbeat.js';
import type { Purpose } from '../pool/waiter.js';
import type { ActiveBorrow } from './borrow.js';
import type { SessionContext } from './context.js';
import { handBack } from './hand-back.js';
import { PooledLease } from './pooled-lease.js';
import { Request } from './request.js';

/** A caller of `pool.transaction` that may start behind another's COMMIT. */
export const MAY_FOLLOW_COMMIT: Purpose = { kind: 'transaction' };

/** A COMMIT that takes this long, beyond the network's time, is left by the transaction behind it. */
const STALLED_MS = 100;
/** After that, commits are likely to be slow for a while, and nobody is put behind one. */
const PAUSE_MS = 5000;

interface Follower {
  readonly borrow: ActiveBorrow;
  readonly sinceAwakeMs: number;
  readonly proceed: () => void;
  commitIsAnswered: boolean;
  move: AbortController | undefined;
}

/**
 * Starts the next waiting transaction behind the last one's COMMIT, which saves it a round trip. If that
 * COMMIT hangs or loses its link, the follower moves to another connection. It has committed nothing, and
 * has heard no answer yet, so its caller cannot tell.
 */
export class CommitHandOver {
  readonly #context: SessionContext;
  readonly #heartbeat: Heartbeat;
  readonly #connector: Connector;
  readonly #followers = new Set<Follower>();
  #pausedUntilAwakeMs = 0;

  constructor(context: SessionContext, heartbeat: Heartbeat, connector: Connector) {
    this.#context = context;
    this.#heartbeat = heartbeat;
    this.#connector = connector;
    heartbeat.onBeat(() => this.#review());
  }

  /** A transaction that uses the driver's own API gains nothing and may be unable to move, so none follows from now on. */
  stop(): void {
    this.#pausedUntilAwakeMs = Infinity;
  }

  /** Sends a borrow's last statement, its COMMIT, and ends the borrow. Gives `undefined` if it has done neither. */
  commit(borrow: ActiveBorrow, request: Request): Promise<unknown> | undefined {
    const { env, pool, queries } = this.#context;
    const { session } = borrow;
    const { entry } = session;
    if (queries.pipelining?.commit === undefined || this.#heartbeat.awakeMs < this.#pausedUntilAwakeMs)
      return undefined;
    const now = env.clock.recent();
    const hasFollower = () =>
      pool.line.next?.purpose === MAY_FOLLOW_COMMIT && pool.lender.isReady(entry, now);
    const isPlain =
      env.config.queryTimeoutMs === Infinity &&
      !entry.lowPriority &&
      (borrow.failure ?? borrow.handleUse) === undefined;
    if (
      !isPlain ||
      session.pendingCommit !== undefined ||
      borrow.behindCommit !== undefined ||
      !hasFollower()
    )
      return undefined;
    // Deferred triggers run at the COMMIT, and must see the transaction's own settings.
    if (session.hasOtherSettings(request.settings)) return undefined;
    const reply = queries.pipelining.commit(entry.connection, request);
    if (reply === undefined) return undefined;

    session.noteStatement(request.statement);
    session.pendingCommit = reply.then(
      () => {
        session.pendingCommit = undefined;
        session.statementSucceeded(request.statement);
      },
      (error: unknown) => {
        session.pendingCommit = undefined;
        session.earlierStatementFailed(error);
      },
    );
    if (!borrow.close()) return reply;
    if (session.cleanAtOnce() && hasFollower()) pool.lender.passOn(entry, now);
    else handBack(borrow);
    return reply;
  }

  /** Holds back a borrow that has been given a connection with a COMMIT pending. */
  follow(borrow: ActiveBorrow, pendingCommit: Promise<void>): void {
    const { session } = borrow;
    let proceed: () => void = ignore;
    borrow.behindCommit = new Promise((resolve) => (proceed = resolve));
    const sinceAwakeMs = this.#heartbeat.awakeMs;
    const follower: Follower = { borrow, sinceAwakeMs, proceed, commitIsAnswered: false, move: undefined };
    this.#followers.add(follower);
    void pendingCommit.then(() => {
      if (borrow.session !== session) return;
      follower.commitIsAnswered = true;
      if (session.status() === 'dead') void this.#move(follower);
      else this.#proceed(follower);
    });
  }

  #review(): void {
    const { awakeMs } = this.#heartbeat;
    for (const follower of this.#followers) {
      if (awakeMs - follower.sinceAwakeMs < STALLED_MS + this.#connector.quickestConnectMs) continue;
      this.#pausedUntilAwakeMs = Math.max(this.#pausedUntilAwakeMs, awakeMs + PAUSE_MS);
      void this.#move(follower);
    }
  }

  #proceed(follower: Follower): void {
    if (!this.#followers.delete(follower)) return;
    follower.move?.abort();
    follower.borrow.behindCommit = undefined;
    follower.proceed();
  }

  async #move(follower: Follower): Promise<void> {
    const { borrow } = follower;
    const canMove = () => this.#followers.has(follower) && !borrow.ended && borrow.handleUse === undefined;
    if (follower.move !== undefined) return;
    const { signal } = (follower.move = new AbortController());
    // With no connection to be had, it fails as it would have in the queue.
    const fail = (error: unknown) => {
      if (canMove()) borrow.revoke(error as Error);
    };
    const { lender } = this.#context.pool;
    const lease = canMove()
      ? ((await lender.acquireAgain(signal, borrow.session.entry.callSite).catch(fail)) as
          PooledLease | undefined)
      : undefined;
    if (lease !== undefined && canMove()) {
      await this.#resettle(borrow, lease);
      this.#proceed(follower);
      return;
    }
    lease?.release();
    if (follower.commitIsAnswered) this.#proceed(follower);
    else if (canMove()) follower.move = undefined;
    else void borrow.session.pendingCommit?.then(() => this.#proceed(follower));
  }

  async #resettle(borrow: ActiveBorrow, lease: PooledLease): Promise<void> {
    const context = this.#context;
    const { pool, queries } = context;
    const { session: old, earlyReply, deferredBegin = [] } = borrow;
    const session = (borrow.session = PooledLease.sessionOf(lease));
    session.borrower = borrow;

    // What was written behind the COMMIT is rolled back, or cancelled if it takes long.
    old.borrower = { awaitsReply: () => false, wantsCancel: () => earlyReply !== undefined, revoke: ignore };
    pool.lender.endLease(old.entry);
    if (!old.entry.isClosed()) {
      const release = () => old.entry.isClosed() || old.release(earlyReply);
      void pool.drain(old.entry, old.pendingCommit ?? Promise.resolve()).then(release);
    }

    borrow.failure = undefined;
    session.noteUnknownUse();
    const { connection } = session.entry;
    if (deferredBegin.length === 0 || queries.pipelining?.begin(connection, deferredBegin)) return;
    try {
      for (const text of deferredBegin) await queries.run(connection, new Request(context, text));
    } catch (error) {
      pool.closer.close(session.entry, 'fatal-error', error);
    }
  }
}
