import { afterAll, expect, test } from 'vitest';
import { runConformance } from '@pool/conformance';
import { startMysql } from '@pool/testbed';
import { mysqlHarness } from './harness.js';

const spare = await startMysql({ tls: true });
afterAll(() => spare.stop());

const { skipped } = runConformance(test, await mysqlHarness(spare));

test('checks are skipped only for what MySQL lacks: deferred triggers and row-level security', () =>
  expect(Object.values(skipped).filter((why) => !why.includes('no atCommit'))).toEqual([]));
