import { serialize } from 'pg-protocol';
import type { Shape } from '../wire/rows.js';
import { freshName } from '../wire/script.js';
import type { Plan } from './vet.js';

const CAPACITY = 200;
/** A full cache gives up only a statement that has missed this many turns, so that it cannot thrash. */
const COLD_AFTER_USES = 10 * CAPACITY;

/** A user's statement that one connection has prepared. */
export class Prepared {
  readonly plan: Plan;
  readonly name = freshName();
  /** Unknown until its first run is complete. */
  shape: Shape | undefined = undefined;
  lastUse = 0;
  #isParsed = false;
  /** Describing the sentinel makes the server check it, and needs no privilege. */
  #check: Buffer | undefined = undefined;

  constructor(plan: Plan) {
    this.plan = plan;
  }

  get names(): string[] {
    return this.plan.sentinel === undefined ? [this.name] : [this.name, `${this.name}_s`];
  }

  /** Adds what has to come before a Bind. */
  makeReady(messages: Buffer[]): void {
    if (this.#check !== undefined) messages.push(this.#check);
    if (this.#isParsed) return;
    this.#isParsed = true;
    const { text, sentinel } = this.plan;
    messages.push(serialize.parse({ name: this.name, text }));
    if (sentinel === undefined) return;
    messages.push(serialize.parse({ name: `${this.name}_s`, text: sentinel }));
    this.#check = serialize.describe({ type: 'S', name: `${this.name}_s` });
  }

  /** The server checks the columns of the result by itself, so keys among them need no sentinel. */
  learn(shape: Shape | undefined): void {
    if (this.shape !== undefined || shape === undefined) return;
    this.shape = shape;
    const returned = shape.fields.map(({ tableID, columnID }) => `${tableID}.${columnID}`);
    if (this.plan.keys?.every((key) => returned.includes(key))) this.#check = undefined;
  }
}

/** The statements that the pool has prepared on one connection. */
export class StatementCache {
  /** Names to close with the next write, at no round trip of their own. */
  readonly toClose: string[] = [];
  readonly #prepared = new Map<string, Prepared>();
  #uses = 0;

  /** Gives `undefined` if there is no room. */
  use(plan: Plan): Prepared | undefined {
    let prepared = this.#prepared.get(plan.text);
    this.#uses++;
    if (prepared?.plan !== plan) {
      if (prepared !== undefined) this.drop(prepared);
      if (this.#prepared.size >= CAPACITY && !this.#evictOne()) return undefined;
      this.#prepared.set(plan.text, (prepared = new Prepared(plan)));
    }
    prepared.lastUse = this.#uses;
    return prepared;
  }

  drop(prepared: Prepared): void {
    if (this.#prepared.get(prepared.plan.text) !== prepared) return;
    this.#prepared.delete(prepared.plan.text);
    this.toClose.push(...prepared.names);
  }

  dropAll(): void {
    for (const prepared of this.#prepared.values()) this.drop(prepared);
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
