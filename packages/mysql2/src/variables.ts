import { PoolError, type SessionSettings, type Statement } from '@pool/core';
import { scan } from '@pool/core/adapter';
import { dialect } from './dialect.js';

const VARIABLE = /@(?:([\w$.\x80-\uffff]+)|`([^`]*)`|'([^']*)'|"([^"]*)")/y;
const PLAIN_NAME = /^[\w$.-]{1,64}$/;

const namesByStatement = new WeakMap<object, readonly string[]>();

/** The user variables that a text names, in lower case. */
export function variablesIn(statement: Pick<Statement, 'text'>): readonly string[] {
  let names = namesByStatement.get(statement);
  if (names !== undefined) return names;
  const { text } = statement;
  const found = new Set<string>();
  scan(text, dialect.syntax, (type, start) => {
    VARIABLE.lastIndex = start;
    // After a quote, the `@` is that of an account such as 'app'@'%'.
    const match = type === 'word' && !/['"`]/.test(text.charAt(start - 1)) ? VARIABLE.exec(text) : null;
    if (match !== null) found.add(match.slice(1).join('').toLowerCase());
    return false;
  });
  namesByStatement.set(statement, (names = [...found]));
  return names;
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

const UNKNOWN = {};

/** The user variables that the pool answers for in one session: settings, and those that the program reads. */
export class Variables {
  /** What set-up left in them. */
  initial: ReadonlyMap<string, string> = new Map();
  #inForce: SessionSettings | undefined;
  /** They hold settings, or may hold an earlier borrower's values. */
  #toRestore: readonly string[] = [];

  /** Has these, and the last settings, put back before the next statement. */
  distrust(names: Iterable<string>): void {
    this.#toRestore = [...new Set([...this.#toRestore, ...names])];
    if (this.#toRestore.length > 0) this.#inForce = UNKNOWN;
  }

  /** After a reset. */
  forget(): void {
    this.#inForce = undefined;
    this.#toRestore = [];
  }

  /** The statement that puts `settings` in force, if one is needed. The caller must send it. */
  statementFor(settings: SessionSettings | undefined, isTracked: boolean): string | undefined {
    if (settings === this.#inForce) return undefined;
    const wanted = literalsOf(settings);
    const restored = this.#toRestore.map((name) => [name, this.initial.get(name) ?? 'null'] as const);
    const all = [...new Map([...restored, ...wanted])];
    this.#inForce = settings;
    this.#toRestore = [...wanted.keys()];
    if (all.length === 0) return undefined;
    if (!isTracked)
      return `set ${all.map(([name, value]) => `${quoteVariable(name)} = ${value}`).join(', ')}`;
    // The server would report a SET as a change, which would hide a real one.
    return `select ${all.map(([, value]) => value).join(', ')} into ${all.map(([name]) => quoteVariable(name)).join(', ')}`;
  }
}
