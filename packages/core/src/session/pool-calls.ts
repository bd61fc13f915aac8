import type { QueryResult, SessionSettings } from '../driver.js';
import type { AcquireOptions, CallOptions, GivenSettings, TransactionOptions } from '../options.js';
import type { CallSite } from '../pool/entry.js';
import type { Lender } from '../pool/lender.js';
import type { Purpose } from '../pool/waiter.js';
import { JoinedLease, queryInAmbient, transactInAmbient } from './ambient.js';
import type { ActiveBorrow, BorrowFrame } from './borrow.js';
import { MAY_FOLLOW_COMMIT, type CommitHandOver } from './commit-hand-over.js';
import type { SessionContext } from './context.js';
import { ambientIsUsed, findFrame } from './frame.js';
import { release } from './hand-back.js';
import { limitsAfterWait, within } from './limits.js';
import { PooledLease } from './pooled-lease.js';
import type { Lease, Queryable } from './queryable.js';
import { reportFailure, reportQuery } from './report.js';
import type { Request } from './request.js';
import { checkOpen, inScope, lazyRows, limitsIn } from './scope.js';
import { checkStandsAlone } from './session-statements.js';
import { mergeSettings } from './settings.js';
import { RowStream } from './stream.js';
import { transact } from './transaction.js';

/** What a call takes from its async context. It can be read now and used later. */
export interface Caller {
  readonly settings: SessionSettings | undefined;
  /** The ambient transaction that it joins. */
  readonly frame: BorrowFrame | undefined;
}

/** Told how long a query that ran alone took. */
export interface ReadTimer {
  /** Gives the function to call when the query has succeeded, unless it is of no interest. */
  time(request: Request, now: number): (() => void) | undefined;
}

const PLAIN_CALLER: Caller = { settings: undefined, frame: undefined };
const TRANSACTION: Purpose = { kind: 'transaction' };

/** The calls on a pool that borrow a connection, for the pool's own API and for drop-ins alike. */
export class PoolCalls {
  /** Set by the layer that batches reads. */
  readTimer: ReadTimer | undefined = undefined;
  private readonly context: SessionContext;
  private readonly lender: Lender<PooledLease>;
  private readonly handOver: CommitHandOver;

  constructor(context: SessionContext, lender: Lender<PooledLease>, handOver: CommitHandOver) {
    this.context = context;
    this.lender = lender;
    this.handOver = handOver;
  }

  /** False if every call without options of its own is a plain one. */
  get dependsOnCaller(): boolean {
    return this.context.env.config.settings !== undefined || ambientIsUsed();
  }

  ambientFrame(): BorrowFrame | undefined {
    return ambientIsUsed() ? findFrame((frame) => frame.ambientIn === this.context) : undefined;
  }

  /** Call it in the caller's async context. Throws for settings that are not valid. */
  readCaller(options: AcquireOptions | undefined): Caller {
    if (options?.settings === undefined && !this.dependsOnCaller) return PLAIN_CALLER;
    const { env } = this.context;
    const frame = options?.longLived ? undefined : this.ambientFrame();
    return {
      frame,
      settings: mergeSettings(env, env.config.settings?.(), frame?.givenSettings, options?.settings),
    };
  }

  /** May throw. */
  acquire(
    options: AcquireOptions | undefined,
    callSite?: CallSite,
    caller = this.readCaller(options),
  ): Promise<Lease> {
    const { frame, settings } = caller;
    if (frame !== undefined) {
      options?.signal?.throwIfAborted();
      return Promise.resolve(new JoinedLease(frame, settings));
    }
    const lease = this.lender.acquire(options, callSite);
    if (settings === undefined) return lease;
    const given = options?.settings && { ...options.settings };
    return lease.then((got) => withSettings(got, settings, given));
  }

  /** One statement, on a borrow of its own, in a batch, or in the ambient transaction. */
  async query(request: Request, caller?: Caller): Promise<QueryResult> {
    const { context } = this;
    const { options } = request;
    let borrow: ActiveBorrow | undefined;
    try {
      const { frame, settings } = caller ?? this.readCaller(options);
      request.settings = settings;
      let result: QueryResult;
      if (frame !== undefined) {
        result = await queryInAmbient(frame, request);
      } else {
        checkStandsAlone(context, request);
        const granting = this.lender.acquire(options, undefined, request) as Promise<
          PooledLease | QueryResult
        >;
        if (this.lender.waiting > 0) request.rememberCaller();
        const grant = await granting;
        if (grant instanceof PooledLease) {
          borrow = PooledLease.borrowOf(grant);
          const { askedAt, lentAt } = borrow.session.entry;
          const limits = limitsAfterWait(context.env, options, askedAt);
          const stopTiming = this.readTimer?.time(request, lentAt);
          borrow.isOneStatement = true;
          request.resetFollows = context.env.config.sessionReset !== 'never';
          result = await borrow.run(request, limits);
          stopTiming?.();
          if (borrow.status() === 'settling' && request.statement.kind === 'other')
            await borrow.settled(limits);
          const refusal = borrow.leftOpen(request);
          if (refusal !== undefined) throw refusal;
        } else {
          result = grant;
        }
      }
      if (request.sentAt !== undefined)
        reportQuery(context, request, undefined, context.rules.rowCountOf(result));
      return result;
    } catch (error) {
      throw reportFailure(context, request, error);
    } finally {
      if (borrow !== undefined) release(borrow);
    }
  }

  stream<Row>(read: () => Request): AsyncIterableIterator<Row> {
    const readCall = () => {
      const request = read();
      return { request, ...this.readCaller(request.options) };
    };
    return lazyRows(readCall, async ({ request, frame, settings }) => {
      request.settings = settings;
      if (frame === undefined) return (await this.streamAlone(request)).rows<Row>();
      checkOpen(frame.borrow, frame);
      return new RowStream(
        frame.borrow,
        request,
        limitsIn(frame.borrow, frame, request.options),
        frame,
      ).rows<Row>();
    });
  }

  private async streamAlone(request: Request): Promise<RowStream> {
    const options: CallOptions | undefined = request.options;
    checkStandsAlone(this.context, request);
    const lease = await this.lender.acquire({ ...options, longLived: true }, undefined, TRANSACTION);
    try {
      const borrow = PooledLease.borrowOf(lease);
      const limits = limitsAfterWait(this.context.env, options, borrow.session.entry.askedAt);
      const stream = new RowStream(borrow, request, limits);
      // An abort frees the connection even while the reader is busy elsewhere.
      void stream.over.then(() => lease.release());
      return stream;
    } catch (error) {
      lease.release();
      throw error;
    }
  }

  async transaction<T>(
    work: (tx: Queryable) => Promise<T> | T,
    options: TransactionOptions,
    callSite: CallSite | undefined,
  ): Promise<T> {
    const { env, queries } = this.context;
    const { frame, settings } = this.readCaller(options);
    if (frame !== undefined) return await transactInAmbient(frame, work, options, settings);

    // Others may join an ambient transaction through the driver's own API, which pins it to its connection.
    const purpose = queries.pipelining === undefined || options.ambient ? TRANSACTION : MAY_FOLLOW_COMMIT;
    const borrow = PooledLease.borrowOf(await this.lender.acquire(options, callSite, purpose));
    try {
      const { pendingCommit, entry } = borrow.session;
      const limits = limitsAfterWait(env, options, entry.askedAt);
      borrow.settings = settings;
      if (pendingCommit !== undefined) this.handOver.follow(borrow, pendingCommit);
      const applying = pendingCommit === undefined ? borrow.session.useSettings(settings) : undefined;
      if (applying !== undefined)
        await (limits === undefined ? applying : within(env, limits, () => applying));
      // The borrow ends with the call, so a callback that is given up on can send nothing more.
      const limited = limits ? (tx: Queryable) => within(env, limits, () => work(tx)) : work;
      return await transact(borrow, inScope(limited), {
        options,
        limits,
        settings,
        caller: undefined,
        knowsCaller: false,
        commitAndHandOver: (request) => this.handOver.commit(borrow, request),
      });
    } finally {
      if (borrow.handleUse !== undefined && purpose === MAY_FOLLOW_COMMIT) this.handOver.stop();
      release(borrow);
    }
  }
}

function withSettings(
  lease: PooledLease,
  settings: SessionSettings,
  given: GivenSettings | undefined,
): Promise<Lease> | Lease {
  const borrow = PooledLease.borrowOf(lease);
  borrow.settings = settings;
  borrow.givenSettings = given;
  try {
    return (
      borrow.session.useSettings(settings)?.then(
        () => lease,
        (error: unknown) => giveBack(lease, error),
      ) ?? lease
    );
  } catch (error) {
    return giveBack(lease, error);
  }
}

function giveBack(lease: Lease, error: unknown): never {
  lease.release();
  throw error;
}
