import { spawn, type ChildProcess, type ChildProcessByStdio } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, chownSync } from 'node:fs';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import type { Account } from './account.js';
import { run } from './run.js';

// Reads process ids, one a line, until its input closes. Then it kills the last one and removes the folder.
const JANITOR = `
while read -r line; do pid=$line; done
if [ -n "$pid" ] && kill -s "$2" "$pid"; then
  tries=0
  while kill -0 "$pid" && [ $((tries += 1)) -le 100 ]; do sleep 0.05; done
fi
rm -rf "$1"`;

/** The signal that ends a program at once. PostgreSQL needs SIGQUIT, to take its children with it. */
export type CrashSignal = 'SIGKILL' | 'SIGQUIT';

/**
 * A temporary folder and the one server that runs in it. A janitor process holds a pipe from this one and
 * clears both away when the pipe closes. That covers every way of dying, with no signal handler here.
 */
export class Sandbox {
  // Not TMPDIR: that may be closed to the server's account, or too long for a socket path.
  readonly directory = mkdtempSync('/tmp/pool-testbed-');
  readonly logFile = this.path('server.log');
  readonly #janitor: ChildProcessByStdio<Writable, null, null>;
  readonly #account: Account | undefined;

  constructor(
    account?: Account,
    readonly crashSignal: CrashSignal = 'SIGKILL',
  ) {
    this.#account = account;
    if (account) chownSync(this.directory, account.uid, account.gid);
    this.#janitor = spawn('/bin/sh', ['-c', JANITOR, 'janitor', this.directory, crashSignal.slice(3)], {
      cwd: '/',
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.#janitor.unref();
  }

  path(...names: string[]): string {
    return join(this.directory, ...names);
  }

  /** Runs a set-up program in the folder, under the server's account. */
  run(program: string, args: string[]): Promise<string> {
    return run(program, args, this.#processOptions());
  }

  /** Gives the server's account the files that this process wrote. */
  async handOver(): Promise<void> {
    if (this.#account)
      await run('chown', ['-R', `${this.#account.uid}:${this.#account.gid}`, this.directory]);
  }

  /** Starts the server. It does not keep this process alive. */
  async launch(program: string, args: string[]): Promise<ChildProcess> {
    const log = openSync(this.logFile, 'a');
    const child = spawn(program, args, {
      ...this.#processOptions(),
      detached: true,
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    await once(child, 'spawn');
    this.#tellJanitor(String(child.pid));
    child.once('exit', () => this.#tellJanitor('')); // the id is free for strangers now
    child.unref();
    return child;
  }

  async remove(): Promise<void> {
    this.#janitor.stdin.end();
    await exited(this.#janitor);
  }

  /** Runs the steps of a start-up, and leaves nothing behind if one fails. */
  async setUp<T>(steps: () => Promise<T>): Promise<T> {
    try {
      return await steps();
    } catch (error) {
      await this.remove();
      throw error;
    }
  }

  #tellJanitor(line: string): void {
    if (this.#janitor.stdin.writable) this.#janitor.stdin.write(`${line}\n`);
  }

  // A bare environment, so that the caller's PGPORT, MYSQL_PWD and the like cannot steer the server.
  #processOptions() {
    const env = { PATH: process.env.PATH, HOME: this.directory, LC_ALL: 'C' };
    return { ...this.#account, cwd: this.directory, env };
  }
}

export function isRunning(child: ChildProcess): boolean {
  return child.exitCode === null && child.signalCode === null;
}

export async function exited(child: ChildProcess): Promise<void> {
  if (!isRunning(child)) return;
  child.ref();
  await once(child, 'exit');
}
