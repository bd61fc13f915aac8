import { execFile, type ExecFileOptions } from 'node:child_process';

/** Runs a program to its end and returns what it printed. A failure carries both of its outputs. */
export function run(program: string, args: string[], options: ExecFileOptions = {}): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(
      program,
      args,
      { cwd: '/', maxBuffer: Infinity, ...options, encoding: 'utf8' },
      (error, stdout) => {
        if (error) reject(new Error(`${error.message}\n${stdout}`.trim(), { cause: error }));
        else resolve(stdout);
      },
    );
  });
}

export function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    () => false,
  );
}
