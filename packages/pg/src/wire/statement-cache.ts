import type { Plan } from './plans.js';
import type { Shape } from './rows.js';

const CAPACITY = 200;
/** A full cache gives up only a statement that has missed this many turns, so that it cannot thrash. */
const COLD_AFTER_USES = 10 * CAPACITY;

// Never reused, so that even a pooler that went undetected cannot run the wrong statement.
const NAME_PREFIX = `pool_${Math.random().toString(36).slice(2, 8)}_`;
let namesGiven = 0;

export function freshName(): string {
  return NAME_PREFIX + (namesGiven++).toString(36);
}

export interface Prepared {
  readonly plan: Plan;
  readonly name: string;
  readonly sentinelName: string;
  /** False until its Parse has been written. */
  parsed: boolean;
  /** Unknown until its first run is complete. */
  shape: Shape | undefined;
  lastUse: number;
}

/** The statements that the pool has prepared on one connection. */
export class StatementCache {
  /** Names to close with the next message, at no round trip of their own. */
  readonly toClose: string[] = [];
  readonly #prepared = new Map<string, Prepared>();
  #uses = 0;

  get inUse(): boolean {
    return this.#prepared.size > 0;
  }

  /** Gives `undefined` if there is no room. */
  use(plan: Plan): Prepared | undefined {
    let prepared = this.#prepared.get(plan.text);
    this.#uses++;
    if (prepared?.plan !== plan) {
      if (prepared !== undefined) this.drop(prepared);
      if (this.#prepared.size >= CAPACITY && !this.#evictOne()) return undefined;
      const name = freshName();
      prepared = { plan, name, sentinelName: `${name}_s`, parsed: false, shape: undefined, lastUse: 0 };
      this.#prepared.set(plan.text, prepared);
    }
    prepared.lastUse = this.#uses;
    return prepared;
  }

  drop(prepared: Prepared): void {
    if (this.#prepared.get(prepared.plan.text) !== prepared) return;
    this.#prepared.delete(prepared.plan.text);
    this.toClose.push(prepared.name);
    if (prepared.plan.sentinel !== undefined) this.toClose.push(prepared.sentinelName);
  }

  /** The server has already dropped them all. */
  clear(): void {
    this.#prepared.clear();
    this.toClose.length = 0;
  }

  #evictOne(): boolean {
    for (const prepared of this.#prepared.values()) {
      if (this.#uses - prepared.lastUse < COLD_AFTER_USES) continue;
      this.drop(prepared);
      return true;
    }
    return false;
  }
}
