import { serialize } from 'pg-protocol';
import { Reply } from './reply.js';
import { readArray, type TextRow } from './rows.js';
import type { Script, WireValues } from './script.js';

/** As ReadyForQuery gives it: idle, in a transaction, or in a failed one. */
export type TransactionStatus = 'I' | 'T' | 'E';

export const SYNC = serialize.sync();

/** The pool's own statements that one connection has prepared, or `undefined` where it prepares none. */
export type PreparedScripts = Set<Script> | undefined;

/**
 * Statements that leave in one write, with at most one Sync. After an error the server skips the rest, so
 * `at` tells for each of them whether it ran.
 */
export class Exchange {
  readonly messages: Buffer[] = [];
  /** The part that is running, or that failed. */
  at = 0;
  error: unknown = undefined;
  /** The link went before the answer was complete. */
  isLost = false;
  status: TransactionStatus = 'I';
  /** Whether the server has a Sync to skip to after an error. */
  isSynced = false;
  /** A query that pg has written follows, and everything after the last part is pg's to read. */
  handsOver = false;
  /** Nobody in pg's queue is waiting for it. */
  isBackground = false;
  onEnd: (() => void) | undefined = undefined;
  /** For a portal that is read in pieces: one piece is complete, and maybe the last. */
  onPause: ((isLast: boolean) => void) | undefined = undefined;
  readonly #parts: (Script | Reply)[] = [];
  readonly #scripts: PreparedScripts;
  /** Statements of the running script that are complete. */
  #done = 0;
  #newScripts: Script[] | undefined = undefined;
  #collected: Map<number, TextRow[]> | undefined = undefined;
  #effects: { mark: number; effect: () => void }[] | undefined = undefined;

  constructor(scripts: PreparedScripts) {
    this.#scripts = scripts;
  }

  /** A place in the exchange: after all that has been added so far. */
  get mark(): number {
    return this.#parts.length;
  }

  /** The user's statement that is running, if it is one. */
  get reply(): Reply | undefined {
    const part = this.#parts[this.at];
    return part instanceof Reply ? part : undefined;
  }

  /** Whether everything before `mark` succeeded. An error after the last part is the failure of its commit. */
  passed(mark: number): boolean {
    return this.error === undefined || (this.at >= mark && mark < this.#parts.length);
  }

  add(script: Script, values?: WireValues): this {
    const scripts = this.#scripts;
    if (scripts !== undefined && !scripts.has(script)) {
      scripts.add(script);
      (this.#newScripts ??= []).push(script);
      this.messages.push(script.parse());
    }
    this.messages.push(script.run(scripts !== undefined, values));
    this.#parts.push(script);
    return this;
  }

  /** For a script that is not worth preparing. */
  addOnce(script: Script): this {
    this.messages.push(script.run(false));
    this.#parts.push(script);
    return this;
  }

  /** The caller adds the messages that it answers. */
  expect(reply: Reply): void {
    this.#parts.push(reply);
  }

  /** The list that the rows of the last script will fill. */
  collect(): TextRow[] {
    const rows: TextRow[] = [];
    (this.#collected ??= new Map<number, TextRow[]>()).set(this.#parts.length - 1, rows);
    return rows;
  }

  /** Runs `effect` at the end, if all that has been added so far succeeded. */
  ifPassed(effect: () => void): void {
    (this.#effects ??= []).push({ mark: this.mark, effect });
  }

  sync(): this {
    this.messages.push(SYNC);
    this.isSynced = true;
    return this;
  }

  addRow(bytes: Buffer, start: number): void {
    const part = this.#parts[this.at];
    if (part instanceof Reply) part.addRow(bytes, start);
    else this.#collected?.get(this.at)?.push(readArray(bytes, start) as TextRow);
  }

  /** One statement is complete. Returns whether that was the last. */
  advance(): boolean {
    const part = this.#parts[this.at];
    if (part instanceof Reply ? !part.isSimple : ++this.#done === part?.commands.length) {
      this.#done = 0;
      this.at++;
    }
    return this.at === this.#parts.length;
  }

  end(): void {
    if (this.error !== undefined) for (const script of this.#newScripts ?? []) this.#scripts?.delete(script);
    if (this.#effects !== undefined)
      for (const { mark, effect } of this.#effects) if (this.passed(mark)) effect();
    this.onEnd?.();
  }
}
