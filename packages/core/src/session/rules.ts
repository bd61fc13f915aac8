import type { QueryResult } from '../driver.js';

/** Where a borrow's behaviour depends on what its users expect. Drop-ins supply their own. */
export interface BorrowRules {
  /** What an error advises for statements that must share a session. */
  readonly sessionAdvice: string;
  /** Whether a statement that is running at release is still answered, and its connection kept. */
  readonly answersAfterRelease: boolean;
  /** Whether a COMMIT or ROLLBACK with nothing to end may run on the pool itself. */
  readonly allowsStrayEnd: boolean;
  /** The driver's own API is about to change a session that other clients share. Throws to stop that. */
  changingSharedSession(refusal: Error): void;
  /** A borrower did nothing but change the session, and the reset will undo that. */
  onlyChangedSession?(): void;
  /** A drop-in's results are the driver's own. */
  rowCountOf(result: QueryResult): number | undefined;
}

export const OWN_RULES: BorrowRules = {
  sessionAdvice:
    'Use pool.transaction() for a transaction, pool.use() for statements that share a session, ' +
    'the settings option for a setting of one call, or the onConnect option for one that every connection needs.',
  answersAfterRelease: false,
  allowsStrayEnd: false,
  changingSharedSession(refusal) {
    throw refusal;
  },
  rowCountOf: (result) => result.rowCount,
};
