import type { Driver } from '@pool/core';
import type { Harness } from './harness.js';
import type { Rig } from './rig.js';

type Capability = 'errors' | 'link' | 'queries' | 'status' | 'session' | 'replication';
type CapabilityMember = {
  [K in Capability]: `${K}.${keyof NonNullable<Driver<unknown>[K]> & string}`;
}[Capability];

/** A member of the driver or the harness, or a feature that follows from one. */
export type Need =
  | `driver.${keyof Driver<unknown> | CapabilityMember}`
  | `harness.${keyof Harness}`
  | 'password'
  | 'read-only transactions'
  | 'a limit on values';

export interface Check {
  readonly name: string;
  readonly needs: readonly Need[];
  readonly run: (rig: Rig) => Promise<void>;
}

export function check(name: string, needs: readonly Need[], run: Check['run']): Check {
  return { name, needs, run };
}

/** Names a topic's checks, and adds what all of them need. */
export function topic(title: string, needs: readonly Need[], checks: readonly Check[]): Check[] {
  return checks.map((one) => check(`${title}: ${one.name}`, [...needs, ...one.needs], one.run));
}

/** Why a check cannot run, or `undefined` if it can. */
export function skipReason({ needs }: Check, harness: Harness): string | undefined {
  const driver = harness.driver(harness.url ?? '');
  const reasons = [...new Set(needs)].flatMap((need) => lack(need, harness, driver) ?? []);
  return reasons.length > 0 ? reasons.join('; ') : undefined;
}

function lack(need: Need, harness: Harness, driver: Driver<unknown>): string | undefined {
  if (need === 'password')
    return harness.url && new URL(harness.url).password
      ? undefined
      : 'the harness has no url with a password';
  if (need === 'read-only transactions') {
    try {
      driver.queries?.dialect.begin({ readOnly: true });
      return undefined;
    } catch {
      return 'the dialect has no read-only transactions';
    }
  }
  if (need === 'a limit on values')
    return driver.queries?.dialect.maxValues === Infinity ? 'the dialect has no limit on values' : undefined;
  const [owner = '', ...path] = need.split('.');
  const value = path.reduce<unknown>(
    (parent, member) => (parent as Record<string, unknown> | undefined)?.[member],
    owner === 'driver' ? driver : harness,
  );
  const offered = Array.isArray(value) ? value.length > 0 : Boolean(value);
  return offered ? undefined : `the ${owner} has no ${path.join('.')}`;
}
