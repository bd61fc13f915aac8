import { PoolError, type SessionSettings } from '@pool/core';
import { Script, type WireValues } from '../wire/script.js';

/** A statement that sets settings, and its values. */
export interface SettingsChange {
  readonly script: Script;
  readonly values: WireValues;
}

export type SettingPairs = readonly (readonly [name: string, value: string | null])[];

const NAME = /^[\p{L}_][\p{L}\d_$]*(\.[\p{L}_][\p{L}\d_$]*)*$/u;
const scripts = { local: [] as Script[], session: [] as Script[] };

/** A null value gives a setting its default. */
export function setConfig(pairs: SettingPairs, scope: 'local' | 'session'): SettingsChange {
  const script = (scripts[scope][pairs.length] ??= new Script(setConfigText(pairs.length, scope)));
  const values = [];
  for (const [name, value] of pairs) values.push(name, value);
  return { script, values };
}

export function setConfigText(count: number, scope: 'local' | 'session'): string {
  const call = (_: unknown, at: number) =>
    `pg_catalog.set_config($${2 * at + 1}, $${2 * at + 2}, ${scope === 'local'})`;
  return `select ${Array.from({ length: count }, call).join(', ')}`;
}

/** These take privileges away, so they are set last and undone first. */
export function rank(name: string): number {
  return name === 'role' ? 2 : name === 'session_authorization' ? 1 : 0;
}

export function pairsOf(settings: SessionSettings): SettingPairs {
  const pairs: [string, string | null][] = [];
  for (const name in settings) {
    if (!NAME.test(name)) {
      throw new PoolError(
        'POOL_INVALID_OPTION',
        `${JSON.stringify(name.slice(0, 60))} is not a name that PostgreSQL takes for a setting, such as "app.tenant" or "role".`,
      );
    }
    const value = settings[name] ?? null;
    pairs.push([name.toLowerCase(), value === null ? null : String(value)]);
  }
  return pairs.length > 1 ? pairs.sort(([a], [b]) => rank(a) - rank(b)) : pairs;
}

/**
 * `search_path` and `timezone` change what a text means. A tenant can end up in a plan too: another client may at
 * any time add a policy whose function is wrongly declared immutable.
 */
export function affectsPlans(pairs: SettingPairs | undefined): boolean {
  return pairs?.some(([name]) => name.includes('.') || !name.endsWith('_timeout')) ?? false;
}

/** The settings that a borrow is to have, and those that its session has. */
export class Settings {
  wanted: SettingPairs | undefined = undefined;
  /** What set-up gave, and so what a setting returns to. */
  baseline: ReadonlyMap<string, string | null> = new Map();
  #inForce: SettingPairs | undefined = undefined;
  /** Names that may have a borrower's value. */
  #touched: readonly string[] = [];
  /** They were set inside a transaction, so a rollback undoes them. */
  #isProvisional = false;
  #isUnsure = false;

  get inForce(): SettingPairs | undefined {
    return this.#inForce;
  }

  get isDue(): boolean {
    return this.#isUnsure || this.wanted !== this.#inForce;
  }

  want(settings: SessionSettings | undefined): void {
    const pairs = settings && pairsOf(settings);
    this.wanted = pairs?.length ? pairs : undefined;
  }

  /** What takes the session from where it is, or from a reset, to what is wanted. */
  change(afterReset: boolean, scope: 'local' | 'session'): SettingsChange | undefined {
    const { wanted = [] } = this;
    const undone = (afterReset ? [] : this.#touched)
      .filter((name) => rank(name) > 0 || !wanted.some((pair) => pair[0] === name))
      .sort((a, b) => rank(b) - rank(a))
      .map((name) => [name, this.baseline.get(name) ?? null] as const);
    return undone.length + wanted.length === 0 ? undefined : setConfig([...undone, ...wanted], scope);
  }

  applied(pairs: SettingPairs | undefined, inTransaction: boolean): void {
    const names = pairs?.map(([name]) => name) ?? [];
    this.#touched = inTransaction ? [...new Set([...this.#touched, ...names])] : names;
    this.#inForce = pairs;
    this.#isProvisional = inTransaction;
    this.#isUnsure = false;
  }

  /** The transaction has ended, or has gone back to a savepoint. */
  mayBeRolledBack(): void {
    this.#isUnsure ||= this.#isProvisional;
  }

  /** The session has none of them any more. */
  cleared(): void {
    if (this.#inForce !== undefined || this.#touched.length > 0) this.applied(undefined, false);
  }
}
