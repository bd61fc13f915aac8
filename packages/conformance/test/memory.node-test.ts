import { test } from 'node:test';
import { memoryHarness, runConformance } from '../src/index.js';

const harness = memoryHarness();
const neverCloses = () => ({ ...harness.driver(''), close: async () => {} });

runConformance(
  test,
  process.argv.includes('broken') ? { ...harness, driver: neverCloses, patienceMs: 50, slackMs: 0 } : harness,
);
