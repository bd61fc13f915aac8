import type { QueryRequest } from '../driver.js';

/** Whoever is using a session: a borrow, or a batch. */
export interface Borrower {
  /** Whether it has a statement under way that it sent through the pool. */
  awaitsReply(): boolean;
  /** Whether what it has running should be stopped when the connection closes. */
  wantsCancel(): boolean;
  requestsUnderWay?(): readonly QueryRequest[];
  noteFailure?(error: unknown): void;
  revoke(error: Error | undefined): void;
}

/** What a borrower has going through the driver's own API. */
export interface HandleUse {
  /** `lease.connection`, once it has been asked for. */
  handle: unknown;
  /** Whether a caller may still be waiting for an answer. */
  readonly isAwaited: boolean;
  /** Whether a time limit is being enforced on the server. */
  readonly isCancelling: boolean;
  requestsUnderWay(): readonly QueryRequest[];
  /** Resolves when no caller waits for an answer any more, and no cancel is under way. */
  untilAnswered(): Promise<void>;
}
