import type { BatchReport, QueryResult } from '../driver.js';
import type { Waiter } from '../pool/waiter.js';
import type { Borrower } from '../session/borrower.js';
import type { Request } from '../session/request.js';
import type { Session } from '../session/session.js';

/** Reads that have left together, as the borrower of one connection. */
export class Batch implements Borrower, BatchReport {
  readonly session: Session;
  /** A member is unset once its outcome has been reported. */
  readonly members: (Waiter | undefined)[];
  readonly requests: readonly Request[];
  readonly sentAwakeMs: number;
  running = true;
  /** Set once the batch has stalled. Settles when no cancel can hit a later statement. */
  cancelling: Promise<void> | undefined = undefined;

  constructor(session: Session, members: Waiter[], requests: readonly Request[], sentAwakeMs: number) {
    this.session = session;
    this.members = members;
    this.requests = requests;
    this.sentAwakeMs = sentAwakeMs;
    session.borrower = this;
  }

  succeeded(at: number, result: QueryResult): void {
    const request = this.requests[at];
    if (request !== undefined) this.session.statementSucceeded(request.statement);
    this.take(at)?.settle(result);
  }

  failed(at: number, error: unknown): void {
    this.session.statementFailed(error);
    this.take(at)?.fail(error);
  }

  /** The members whose callers still wait for an outcome. */
  unanswered(): Waiter[] {
    return this.members.filter((member): member is Waiter => member?.resolve !== undefined);
  }

  awaitsReply(): boolean {
    return this.running;
  }

  requestsUnderWay(): readonly Request[] {
    return this.requests;
  }

  wantsCancel(): boolean {
    return this.running;
  }

  revoke(error: Error | undefined): void {
    if (error !== undefined) for (const member of this.unanswered()) member.fail(error);
  }

  private take(at: number): Waiter | undefined {
    const member = this.members[at];
    this.members[at] = undefined;
    this.session.context.env.counters.acquired++;
    return member;
  }
}
