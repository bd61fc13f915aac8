/** Habits in which a drop-in pool follows the pool that it replaces, and not our own API. */
export interface Policy {
  /** With no connection alive, any connect failure rejects the waiting callers. */
  readonly failFast: boolean;
  /** Off, `minIdle` only keeps idle connections from being retired, as a stock pool's `min` does. */
  readonly fillsMinIdle: boolean;
  /** Waiters fail once nothing at all has moved for this long. */
  readonly standstillMs: number;
  /** Whether callers who wait only for their own connect count toward `maxWaiting`. */
  readonly countsConnecting: boolean;
  /** A statement that is running at release is still answered, and its connection kept. */
  readonly answersAfterRelease: boolean;
  /** `pool.query` refuses a statement whose only effect would end with the call. */
  readonly refusesSessionStatements: boolean;
  /** What an error advises for statements that must share a session. */
  readonly sessionAdvice: string;
  /** If set, a warning names this hook when a reset undoes all that a borrower did. */
  readonly setUpHook: string | undefined;
}

export const OWN_POLICY: Policy = {
  failFast: false,
  fillsMinIdle: true,
  standstillMs: Infinity,
  countsConnecting: true,
  answersAfterRelease: false,
  refusesSessionStatements: true,
  sessionAdvice:
    'Use pool.transaction() for a transaction, pool.use() for statements that share a session, ' +
    'or the onConnect option for a setting that every connection needs.',
  setUpHook: undefined,
};

/** The habits that all drop-ins have, whatever their options. */
export const STOCK_HABITS = {
  countsConnecting: false,
  answersAfterRelease: true,
  refusesSessionStatements: false,
} satisfies Partial<Policy>;
