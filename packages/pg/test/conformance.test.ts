import { afterAll, expect, test } from 'vitest';
import { runConformance } from '@pool/conformance';
import { startPostgres } from '@pool/testbed';
import { pgHarness } from './harness.js';

const spare = await startPostgres({ tls: true });
afterAll(() => spare.stop());

const { skipped } = runConformance(test, await pgHarness(spare));

test('no check is skipped', () => expect(skipped).toEqual({}));
