import { sharedDatabase } from '@pool/testbed';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { installed, newProject, SENTRY, tarball } from './project.js';
import { root, run } from './shell.js';

// The last versions that run on Node 20.
const SDKS = [
  SENTRY,
  '@opentelemetry/instrumentation@0.223.3',
  '@opentelemetry/instrumentation-pg@0.76.0',
  '@opentelemetry/instrumentation-mysql2@0.69.0',
  '@opentelemetry/sdk-trace-node@2.12.2',
];
const USES = ['own import', 'own require', 'drop-in import', 'drop-in require'];
const DATABASES = { pg: 'postgres', mysql2: 'mysql' };

let folder;
beforeAll(async () => {
  const ours = ['core', 'pg', 'mysql2'].map(tarball);
  folder = await newProject('tracers', [...ours, installed('pg'), installed('mysql2'), ...SDKS]);
  cpSync(join(root, 'release-checks/programs'), folder, { recursive: true });
});

describe.each(['sentry', 'opentelemetry'])('under %s', (tracer) => {
  describe.each(Object.keys(DATABASES))('on %s', (driver) => {
    it.each(USES)('each query has its span under its caller, and reads are batched (%s)', async (use) => {
      const env = { DATABASE_URL: await sharedDatabase(DATABASES[driver]) };
      const output = await run(`node --import ./${tracer}.mjs traced.mjs ${driver} ${use}`, folder, env);
      const { batchedReads, ...counts } = JSON.parse(output);
      expect(counts).toEqual({ rightAnswers: 1000, querySpans: 1000, callersWithTheirSpan: 1000 });
      expect(batchedReads).toBeGreaterThan(0);
    });
  });
});
