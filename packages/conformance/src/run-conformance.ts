import { skipReason } from './check.js';
import { allChecks } from './checks/index.js';
import type { Harness } from './harness.js';
import { CHECK_TIMEOUT_MS, runCheck } from './rig.js';

/** The `test` function of vitest or node:test. */
export type TestFunction = (
  name: string,
  options: { timeout: number },
  body: (context: { skip(reason: string): void }) => Promise<void>,
) => unknown;

export interface ConformancePlan {
  /** The reason for each check that cannot run, by the check's name. */
  readonly skipped: Readonly<Record<string, string>>;
}

/** Registers every check as a test. One that the driver or harness lacks something for is skipped, and says what. */
export function runConformance<C, H>(test: TestFunction, harness: Harness<C, H>): ConformancePlan {
  const given = harness as Partial<Harness> | undefined;
  if (typeof test !== 'function' || typeof given?.driver !== 'function' || !given.sessionId) {
    throw new TypeError(
      "runConformance takes a runner's test function, and a harness with driver and sessionId.",
    );
  }
  const skipped: Record<string, string> = {};
  for (const check of allChecks(harness)) {
    const reason = skipReason(check, harness);
    if (reason !== undefined) skipped[check.name] = reason;
    // The check's own limit comes first, so that it still cleans up.
    test(check.name, { timeout: 2 * CHECK_TIMEOUT_MS }, async (context) => {
      if (reason === undefined) await runCheck(check, harness);
      else context.skip(reason);
    });
  }
  return { skipped };
}
