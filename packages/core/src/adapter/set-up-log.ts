import type { Borrow, Statement } from '../driver.js';
import { Classifier } from '../queries/classify.js';
import type { Syntax } from '../queries/dialect.js';

/** What a reset does to the effects of a statement: it undoes all of them, or none, or nobody can say. */
type Fate = 'undone' | 'lasting' | 'unknown';

const TEMPORARY_TABLE = /^create\s+(?:\w+\s+)?temp(?:orary)?\s+table\s+(?:if\s+not\s+exists\s+)?([^\s(]+)/i;
const WRITE_TARGET = /^(?:(?:insert|replace|merge)\s+(?:ignore\s+)?into|update|delete\s+from)\s+([^\s(]+)/i;
const LASTING_COMMAND =
  /^(?:create|alter|drop|truncate|grant|revoke|comment|analyze|vacuum|notify|show|load\s+')/i;
const SET_CONFIG = /\b(?:pg_catalog\.)?set_config\s*\(/gi;
const BEYOND_SESSION = /\b(?:global|persist|persist_only|password|statement|default\s+role)\b/i;

let warned = false;

/**
 * A stock pool's connect event fires once per connection, so a drop-in records the statements of its
 * listeners and sends again those that a reset undoes. If one may have both changed the session and
 * written something, it can be neither repeated nor left out, and the connection is replaced instead.
 */
export class SetUpLog<Call> {
  readonly #classifier: Classifier;
  readonly #calls: Call[] = [];
  readonly #temporaryTables = new Set<string>();
  #inTransaction = false;
  #complete = true;

  constructor(syntax: Syntax) {
    this.#classifier = new Classifier(syntax);
  }

  /** Call it for each statement that succeeded, in order. */
  record({ text, kind, harmless }: Statement, call: Call): void {
    if (kind === 'begin' || kind === 'end') this.#inTransaction = kind === 'begin';
    if (harmless && !this.#namesTemporaryTable(text)) return;
    // A semicolon inside a string splits too, and leaves a part whose fate is unknown.
    const parts = isPlainSetting(kind, text) ? [text] : text.split(';').filter((part) => /\S/.test(part));
    const fates = new Set(parts.map((part) => this.#fateOf(part.trim())));
    if (fates.size === 1 && fates.has('lasting')) return;
    if (fates.size === 1 && fates.has('undone') && !this.#inTransaction) this.#calls.push(call);
    else this.#complete = false;
  }

  async replay(borrow: Borrow, send: (call: Call) => Promise<unknown>): Promise<void> {
    if (this.#complete) {
      for (const call of this.#calls) await send(call);
      return;
    }
    borrow.discard();
    if (warned) return;
    warned = true;
    const message =
      'A connect listener sent a statement that is not safe to repeat, so connections are replaced where ' +
      'they would be reset. Move it to poolOptions.onConnect, which runs again after each reset.';
    process.emitWarning(message, { type: 'PoolWarning', code: 'POOL_SET_UP_NOT_REPEATABLE' });
  }

  #fateOf(text: string): Fate {
    const { kind, harmless } = this.#classifier.classify(text);
    if (isPlainSetting(kind, text) || kind === 'listen' || /^prepare\s+(?!transaction\b)/i.test(text))
      return 'undone';
    if (kind === 'read') return 'lasting';
    const target = WRITE_TARGET.exec(text)?.[1];
    if (harmless && target !== undefined)
      return this.#temporaryTables.has(bare(target)) ? 'undone' : 'lasting';

    const table = TEMPORARY_TABLE.exec(text)?.[1];
    if (table !== undefined) {
      this.#temporaryTables.add(bare(table));
      return /\b(?:select|execute|values)\b/i.test(text) ? 'unknown' : 'undone';
    }
    if (LASTING_COMMAND.test(text)) {
      return /\b(?:pg_)?temp(?:orary)?\b/i.test(text) || this.#namesTemporaryTable(text)
        ? 'unknown'
        : 'lasting';
    }
    // A setting whose value is computed, by nothing but a plain read.
    const asRead = text.replace(/^set\b/i, 'select').replaceAll(SET_CONFIG, 'coalesce(');
    const onlyReads = this.#classifier.classify(asRead).kind === 'read';
    return onlyReads && !(/^set\b/i.test(text) && BEYOND_SESSION.test(text)) ? 'undone' : 'unknown';
  }

  #namesTemporaryTable(text: string): boolean {
    const lower = text.toLowerCase();
    return [...this.#temporaryTables].some((name) => lower.includes(name));
  }
}

function isPlainSetting(kind: Statement['kind'], text: string): boolean {
  return kind === 'session' && !text.includes('(');
}

function bare(name: string): string {
  return name.replaceAll(/^.*\.|["`]/g, '').toLowerCase();
}
