import type { SessionSettings } from '../driver.js';
import type { Environment } from '../environment.js';
import type { GivenSettings } from '../options.js';

/** A checked copy of all layers, of which the later ones win. Gives `undefined` if no name is left. */
export function mergeSettings(
  env: Environment,
  ...layers: (GivenSettings | undefined)[]
): SessionSettings | undefined {
  const invalid = (problem: string) => env.error('POOL_INVALID_OPTION', problem);
  let settings: Record<string, SessionSettings[string]> | undefined;
  for (const layer of layers as unknown[]) {
    if (layer === undefined || layer === null) continue;
    if (typeof layer !== 'object' || Symbol.iterator in layer || layer instanceof Promise)
      throw invalid(
        'settings must be a plain object of names and values, and their function must not be async.',
      );
    for (const [name, value] of Object.entries(layer)) {
      // It leaves an earlier layer's value in force: a missing role must not lift the pool's.
      if (value === undefined) continue;
      if (name === '' || name === '__proto__' || name.includes('\0'))
        throw invalid(`${JSON.stringify(name)} cannot be the name of a setting.`);
      if (!isSettingValue(value))
        throw invalid(
          `the setting "${name}" must be a string, a finite number, a bigint, a boolean or null.`,
        );
      (settings ??= {})[name] = value;
    }
  }
  if (settings !== undefined && env.driver.session?.applySettings === undefined)
    throw env.unsupported('session.applySettings');
  return settings;
}

function isSettingValue(value: unknown): value is SessionSettings[string] {
  const type = typeof value;
  return (
    type === 'string' || type === 'bigint' || type === 'boolean' || value === null || Number.isFinite(value)
  );
}

export function sameSettings(one: SessionSettings | undefined, other: SessionSettings | undefined): boolean {
  if (one === undefined || other === undefined) return one === other;
  const names = Object.keys(one);
  return names.length === Object.keys(other).length && names.every((name) => one[name] === other[name]);
}
