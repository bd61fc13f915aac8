import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { memoryHarness, runConformance } from '../src/index.js';

function underNodeTest(...args) {
  const script = join(import.meta.dirname, 'memory.node-test.ts');
  const options = { cwd: join(import.meta.dirname, '../../..') };
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      ['--import=tsx', '--test-reporter=tap', script, ...args],
      options,
      (error, output) => resolve({ failed: error !== null, output }),
    ),
  );
}

// Started now, so that they run beside the checks below.
const [soundRun, brokenRun] = [underNodeTest(), underNodeTest('broken')];

describe('the in-memory driver under vitest', () => {
  const { skipped } = runConformance(test, memoryHarness());

  test('each skip names all that is missing', () => {
    expect(skipped['cancel: an abort stops the statement on the server']).toBe(
      'the driver has no queries; the driver has no queries.cancel',
    );
    expect(skipped['process: TCP keepalive is on, with a delay of a minute at most']).toBe(
      'the harness has no url',
    );
    expect(skipped).not.toHaveProperty(['lifecycle: lowering max closes the surplus sessions']);
  });
});

test(
  'under node:test, the in-memory driver passes and skips are reported with reasons',
  { timeout: 90_000 },
  async () => {
    const { failed, output } = await soundRun;
    expect(output).toMatch(/^ok \d+ - lifecycle: lowering max closes the surplus sessions$/m);
    expect(output).toMatch(/^ok \d+ - queries: .* # SKIP the driver has no queries$/m);
    expect(failed).toBe(false);
  },
);

test('under node:test, a broken driver fails', { timeout: 90_000 }, async () => {
  const { failed, output } = await brokenRun;
  expect(output).toMatch(/^not ok \d+ - lifecycle: lowering max closes the surplus sessions$/m);
  expect(failed).toBe(true);
});

test('a harness without its two required members is refused', () => {
  expect(() => runConformance(test, { driver: memoryHarness().driver })).toThrow('driver and sessionId');
  expect(() => runConformance(memoryHarness())).toThrow('test function');
});
