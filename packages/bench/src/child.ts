import { fork, type ChildProcess } from 'node:child_process';
import { resolve } from 'node:path';

const REPLY_LIMIT_MS = 120_000;

/** A built script in plain Node, with none of this process's loaders, that answers each message. */
export class Child<Message extends object> {
  readonly #name: string;
  readonly #process: ChildProcess;
  readonly #closed: Promise<unknown>;
  #errorOutput = '';

  constructor(name: string, script: string, args: string[] = []) {
    this.#name = name;
    this.#process = fork(resolve(import.meta.dirname, '../dist', script), args, {
      execArgv: ['--expose-gc'],
      env: { ...process.env, NODE_ENV: 'production' },
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    this.#process.stderr?.on('data', (chunk) => (this.#errorOutput += String(chunk)));
    this.#closed = new Promise((closed) => this.#process.on('close', closed));
  }

  /** Warnings that the script has printed. */
  get errorOutput(): string {
    return this.#errorOutput.trim().slice(0, 3000);
  }

  ask<Reply>(message: Message, expectedMs = 0): Promise<Reply> {
    let timer: NodeJS.Timeout;
    return new Promise<Reply>((answer, reject) => {
      const fail = (what: string) => reject(new Error(`${this.#name} ${what}\n${this.errorOutput}`));
      timer = setTimeout(fail, expectedMs + REPLY_LIMIT_MS, 'did not answer');
      void this.#closed.then(() => fail('exited'));
      // A send fails only if the process has gone, which is reported above with its output.
      this.#process.once('message', answer).send(message, () => undefined);
    }).finally(() => clearTimeout(timer));
  }

  async stop(): Promise<void> {
    this.#process.kill('SIGKILL');
    await this.#closed;
  }
}
