import type { Statement } from '@pool/core';
import { performance } from 'node:perf_hooks';
import type { Exchange } from '../wire/exchange.js';
import { vet, type Plan } from './vet.js';

/** A vetting costs as much as preparing saves in several runs, so a statement has to earn it. */
const RUNS_BEFORE_VET = 4;
/** Tables grow and schemas change, so a verdict expires. Its life doubles while the statement stays in use. */
const FIRST_LIFE_MS = 1000;
const LONGEST_LIFE_MS = 8000;
/** A refusal costs only speed, so it may stand for longer. */
const LONGEST_REFUSAL_MS = 60_000;
/** The part of a verdict's life after which a busy statement gets its next one, so that there is no gap. */
const RENEW_AFTER = 0.9;
const MOST_WAITING = 16;

interface Verdict {
  plan: Plan | undefined;
  expiresAt: number;
  renewAt: number;
  lifeMs: number;
  runsSinceDue: number;
}

/** Which statements are worth preparing and safe to prepare. One server's connections share it. */
export class Plans {
  #verdicts = new WeakMap<Statement, Verdict>();
  readonly #waiting: { text: string; valueCount: number; verdict: Verdict }[] = [];

  get hasWaiting(): boolean {
    return this.#waiting.length > 0;
  }

  planFor(statement: Statement, valueCount: number): Plan | undefined {
    let verdict = this.#verdicts.get(statement);
    if (verdict === undefined) {
      verdict = { plan: undefined, expiresAt: 0, renewAt: 0, lifeMs: FIRST_LIFE_MS, runsSinceDue: 0 };
      this.#verdicts.set(statement, verdict);
    }
    const now = performance.now();
    if (now < verdict.renewAt) return verdict.plan;
    if (++verdict.runsSinceDue >= RUNS_BEFORE_VET && this.#waiting.length < MOST_WAITING) {
      verdict.runsSinceDue = -Infinity;
      this.#waiting.push({ text: statement.text, valueCount, verdict });
    }
    return now < verdict.expiresAt ? verdict.plan : undefined;
  }

  /** The prepared statement has failed where the plain one may work. */
  revoke(statement: Statement): void {
    const verdict = this.#verdicts.get(statement);
    if (verdict !== undefined) Object.assign(verdict, { plan: undefined, renewAt: 0, lifeMs: FIRST_LIFE_MS });
  }

  /** A new function, view or policy may have made any verdict wrong. */
  revokeAll(): void {
    this.#verdicts = new WeakMap();
  }

  /** Fills `exchange` with the vetting of the statement that has waited longest. Gives what to do at its end. */
  vetNext(exchange: Exchange, toClose: string[]): (() => void) | undefined {
    const next = this.#waiting.shift();
    if (next === undefined) return undefined;
    const { text, valueCount, verdict } = next;
    const startedAt = performance.now();
    const judge = vet(exchange, text, valueCount, toClose);
    return () => {
      verdict.plan = exchange.error === undefined ? judge() : undefined;
      const lifeMs = Math.min(verdict.lifeMs, verdict.plan ? LONGEST_LIFE_MS : LONGEST_REFUSAL_MS);
      verdict.expiresAt = startedAt + lifeMs;
      verdict.renewAt = startedAt + lifeMs * RENEW_AFTER;
      verdict.lifeMs = 2 * lifeMs;
      verdict.runsSinceDue = 0;
    };
  }
}
