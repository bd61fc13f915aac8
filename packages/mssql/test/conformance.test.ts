import { afterAll, expect, test } from 'vitest';
import { runConformance } from '@pool/conformance';
import { startTdsServer } from '@pool/testbed';
import { mssqlHarness } from './harness.js';

// A run against a real server leaves out the checks that need a second one, and uses no stand-in for them.
const spare = process.env.MSSQL_URL ? undefined : await startTdsServer();
afterAll(() => spare?.stop());

const { skipped } = runConformance(test, await mssqlHarness(spare));

test('checks are skipped only for known reasons', () => {
  const known =
    /no (queries\.batches|read-only transactions|preparedCount|otherSchema|untrustedUrl|limitedUrl|atCommit|hiddenWrites)\b/;
  const unexpected = Object.values(skipped).filter(
    (why) => !known.test(why) && (spare || !why.includes('spare')),
  );
  expect(unexpected).toEqual([]);
});
