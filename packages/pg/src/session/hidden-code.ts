import type { Statement } from '@pool/core';
import { scan } from '@pool/core/adapter';
import { performance } from 'node:perf_hooks';
import { dialect } from '../dialect.js';
import { customNames, namesIn, OPAQUE, sourcesOf, type Query } from './sources.js';

/** What the functions, views, triggers and policies behind a query may do to a session. */
export type Reach =
  | 'nothing'
  /** Only changes that the session can be asked about. */
  | 'listed'
  | 'anything';

interface Verdict {
  readonly reach: Reach;
  /** Every name that the code mentions, and the versions of the functions among them. */
  readonly names: readonly string[];
  readonly versions: string | undefined;
}

const LIFE_MS = 1000;
const REFUSAL_LIFE_MS = 60_000;
const VERSIONS = `select oid, xmin from pg_catalog.pg_proc where proname = any ($1::pg_catalog.name[]) and oid >= 16384`;
const MAY_CHANGE =
  /set_config|advisory_lock|pg_temp|\b(set|reset|execute|temp|temporary|listen|prepare|hold|load|discard)\b/i;
/** An UPDATE, and a function's own SET clause, which ends with the call. */
const HARMLESS_SETS = /\bupdate\s+(\S+\s+){0,3}?set\b|^ SET \S+ TO '/gim;

const known = new WeakMap<Statement, readonly string[]>();

/**
 * Behind a session pooler only a new connection undoes a change, and that is too slow for every borrow. So
 * the code that a query leads to is looked up by name. One server's connections share the answers.
 */
export class HiddenCode {
  /** The custom settings that such code mentions. `undefined` until some code may change a session. */
  settings: Set<string> | undefined = undefined;
  readonly #verdicts = new Map<string, Verdict>();
  #expiresAt = 0;
  #refusedAt = -Infinity;

  /** False for a while after the server has refused to show its code. */
  get isReadable(): boolean {
    return performance.now() - this.#refusedAt > REFUSAL_LIFE_MS;
  }

  refused(): void {
    this.#refusedAt = performance.now();
  }

  /** True only if that is known without asking. */
  isHarmless(words: readonly string[]): boolean {
    return words.length === 0 || this.#recall(words)?.reach === 'nothing';
  }

  /** For a query that `callsCode`, an old answer stands only if none of the functions has changed since. */
  async reachOf(query: Query, words: readonly string[], callsCode: boolean): Promise<Reach> {
    const versionsOf = async (names: readonly string[]) => (await query(VERSIONS, [names])).sort().join();
    const old = this.#recall(words);
    if (old && (!callsCode || old.versions === (await versionsOf(old.names)))) return old.reach;

    const sources = await sourcesOf(query, words, false);
    let reach: Reach = 'nothing';
    if (sources.some((source) => OPAQUE.test(source))) reach = 'anything';
    else if (sources.some(mayChangeSession)) {
      reach = 'listed';
      this.settings = new Set([...(this.settings ?? []), ...customNames(sources)]);
    }
    const names = [...words, ...namesIn(sources)];
    const versions = callsCode ? await versionsOf(names) : undefined;
    this.#verdicts.set(words.join(), { reach, names, versions });
    return reach;
  }

  forget(): void {
    this.#verdicts.clear();
    this.#expiresAt = performance.now() + LIFE_MS;
  }

  #recall(words: readonly string[]): Verdict | undefined {
    if (performance.now() > this.#expiresAt) this.forget();
    return this.#verdicts.get(words.join());
  }
}

export function mayChangeSession(code: string): boolean {
  return MAY_CHANGE.test(code.replaceAll(HARMLESS_SETS, ''));
}

/** The words of some queries, as the catalogue would spell them. */
export function wordsOf(statements: Iterable<Statement>): string[] {
  return [...new Set([...statements].flatMap(wordsOfOne))];
}

function wordsOfOne(statement: Statement): readonly string[] {
  let words = known.get(statement);
  if (words !== undefined) return words;
  const { text } = statement;
  // A DO block has its code in a string.
  const found = new Set(statement.kind === 'other' && /\bdo\b/i.test(text) ? namesIn([text]) : []);
  scan(text, dialect.syntax, (type, start, end) => {
    if (type === 'word') found.add(text.slice(start, end).toLowerCase());
    else if (type === 'name') found.add(text.slice(start + 1, end - 1).replaceAll('""', '"'));
    return false;
  });
  known.set(statement, (words = [...found]));
  return words;
}
