import { PoolError, type SessionSettings } from '@pool/core';
import mssql from 'mssql';
import { orStop } from './dialect.js';
import { typed } from './parameters.js';
import type { Ask, OwnSql } from './requests.js';

const LONGEST_NAME = 128;
const LONGEST_VALUE = 4000;

/** Gives a copy, or throws for a setting that does not fit. */
export function checkSettings(settings: SessionSettings = {}): SessionSettings {
  for (const [name, value] of Object.entries(settings)) {
    if (name.length <= LONGEST_NAME && (typeof value !== 'string' || value.length <= LONGEST_VALUE)) continue;
    throw new PoolError(
      'POOL_INVALID_OPTION',
      `mssql: the setting "${name}" does not fit in session context, which takes names of up to ` +
        `${LONGEST_NAME} characters and values of up to ${LONGEST_VALUE}.`,
    );
  }
  return { ...settings };
}

/** A borrow's settings as session context. Each borrow's are sent anew, with the undoing of the last one's. */
export class SessionContext {
  /** True while the server's context may differ from what is wanted. */
  isDue = false;
  #wanted: SessionSettings = {};
  /** The names that may be set on the server, each with the value that it had before. */
  readonly #original = new Map<string, unknown>();

  /** Another object is sent even if its values are the same, because a borrower may have overwritten them. */
  want(settings: SessionSettings): void {
    if (settings === this.#wanted) return;
    this.#wanted = settings;
    this.isDue = this.#original.size > 0 || Object.keys(settings).length > 0;
  }

  /** Whether an earlier borrow's setting has yet to be undone. */
  get hasLeftovers(): boolean {
    return [...this.#original.keys()].some((name) => !Object.hasOwn(this.#wanted, name));
  }

  /** The SQL that puts the settings in force, or ends its batch. With `ask`, set-up's values are saved first. */
  async sql(ask: Ask | undefined): Promise<OwnSql> {
    for (const name of Object.keys(this.#wanted)) {
      if (this.#original.has(name)) continue;
      const key = typed(mssql.NVarChar(LONGEST_NAME), name);
      this.#original.set(name, (await ask?.('select session_context(@name) as n', { name: key }))?.n ?? null);
    }
    const values: Record<string, unknown> = {};
    const calls = [...this.#original].map(([name, original], at) => {
      const value = Object.hasOwn(this.#wanted, name) ? this.#wanted[name] : original;
      values[`pool_name${at}`] = typed(mssql.NVarChar(LONGEST_NAME), name);
      // The value is a sql_variant, which cannot hold a MAX type.
      values[`pool_value${at}`] = value ?? typed(mssql.NVarChar(LONGEST_VALUE), null);
      return `exec sp_set_session_context @pool_name${at}, @pool_value${at};`;
    });
    return { text: orStop(calls.join(' ')), values };
  }

  /** The SQL has run. */
  confirm(): void {
    for (const name of this.#original.keys())
      if (!Object.hasOwn(this.#wanted, name)) this.#original.delete(name);
    this.isDue = false;
  }

  wasReset(): void {
    this.#original.clear();
    this.isDue = Object.keys(this.#wanted).length > 0;
  }
}
