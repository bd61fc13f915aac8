import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test("the lease's connection and the drop-in fit mssql's types without a cast", async () => {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  const { stdout, code = 0 } = await promisify(execFile)(process.execPath, [
    tsc,
    ...['-p', `${import.meta.dirname}/types`],
  ]).catch((failure) => failure);
  expect({ stdout, code }).toEqual({ stdout: '', code: 0 });
}, 180_000);
