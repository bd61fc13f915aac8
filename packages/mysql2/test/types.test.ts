import { resolve } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';

test("the drop-in pools are assignable to mysql2's types", { timeout: 120_000 }, () => {
  const configFile = resolve(import.meta.dirname, '../../../tsconfig.json');
  const file = resolve(import.meta.dirname, 'assignable.ts');
  const { options } = ts.getParsedCommandLineOfConfigFile(configFile, {}, ts.sys);
  const program = ts.createProgram([file], options);
  const problems = program.getSemanticDiagnostics(program.getSourceFile(file));
  expect(problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))).toEqual([]);
});
