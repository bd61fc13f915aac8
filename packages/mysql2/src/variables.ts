import { PoolError, type SessionSettings, type Statement } from '@pool/core';
import { scan } from '@pool/core/adapter';
import { dialect } from './dialect.js';

const VARIABLE = /@(?:([\w$.\x80-\uffff]+)|`([^`]*)`|'([^']*)'|"([^"]*)")/y;
const PLAIN_NAME = /^[\w$.-]{1,64}$/;

/** The user variables that a text names, in lower case. */
export function variablesIn(statement: Pick<Statement, 'text'>): readonly string[] {
  const { text } = statement;
  const found = new Set<string>();
  scan(text, dialect.syntax, (type, start) => {
    VARIABLE.lastIndex = start;
    // After a quote, the `@` is that of an account such as 'app'@'%'.
    const match = type === 'word' && !/['"`]/.test(text.charAt(start - 1)) ? VARIABLE.exec(text) : null;
    if (match !== null) found.add(match.slice(1).join('').toLowerCase());
    return false;
  });
  return [...found];
}

export function isPlainName(name: string): boolean {
  return PLAIN_NAME.test(name);
}

export function quoteVariable(name: string): string {
  return `@${dialect.quoteIdentifier(name)}`;
}

/** In hexadecimal, text means the same under every SQL mode and character set, and cannot end its literal. */
export function textLiteral(text: string): string {
  return `_utf8mb4 x'${Buffer.from(text).toString('hex')}'`;
}

/** The literal for each setting, by the name of its variable. Throws for what MySQL cannot take. */
export function literalsOf(settings: SessionSettings | undefined): Map<string, string> {
  const literals = new Map<string, string>();
  for (const [given, value] of Object.entries(settings ?? {})) {
    const name = given.replace(/^@/, '').toLowerCase();
    if (!isPlainName(name)) {
      const message = `mysql2: the setting ${JSON.stringify(given)} must be the name of a user variable: up to 64 letters, digits and . _ $ -`;
      throw new PoolError('POOL_INVALID_OPTION', message);
    }
    if (typeof value === 'number' && !Number.isFinite(value))
      throw new PoolError('POOL_INVALID_OPTION', `mysql2: the setting "${given}" must be a finite number.`);
    literals.set(name, typeof value === 'string' ? textLiteral(value) : String(value));
  }
  return literals;
}

/** The user variables that the pool has put in one session: those of set-up, and settings. */
export class Variables {
  #initial: ReadonlyMap<string, string> = new Map();
  /** Their names. Only a reset removes a variable. */
  #known = new Set<string>();
  #inForce: SessionSettings | undefined;
  /** Whether a borrower that is gone may have assigned to them. */
  #isDistrusted = false;
  #ofSettings: readonly string[] = [];

  get count(): number {
    return this.#known.size;
  }

  /** After a reset, or set-up. */
  startFrom(initial: ReadonlyMap<string, string>): void {
    this.#initial = initial;
    this.#known = new Set(initial.keys());
    this.#inForce = undefined;
    this.#isDistrusted = false;
    this.#ofSettings = [];
  }

  /** Has them all put back before the next statement. */
  distrust(): void {
    this.#isDistrusted = this.#known.size > 0;
  }

  /** The statement that puts `settings` in force, if one is needed. The caller must send it. */
  statementFor(settings: SessionSettings | undefined, isTracked: boolean): string | undefined {
    if (settings === this.#inForce && !this.#isDistrusted) return undefined;
    const wanted = literalsOf(settings);
    const stale = this.#isDistrusted ? [...this.#known] : this.#ofSettings;
    const initially = (name: string) => [name, this.#initial.get(name) ?? 'null'] as const;
    const all = [...new Map([...stale.map(initially), ...wanted])];
    this.#inForce = settings;
    this.#isDistrusted = false;
    this.#ofSettings = [...wanted.keys()];
    for (const name of this.#ofSettings) this.#known.add(name);
    if (all.length === 0) return undefined;
    if (!isTracked)
      return `set ${all.map(([name, value]) => `${quoteVariable(name)} = ${value}`).join(', ')}`;
    // The server would report a SET as a change, which would hide a real one.
    return `select ${all.map(([, value]) => value).join(', ')} into ${all.map(([name]) => quoteVariable(name)).join(', ')}`;
  }
}
