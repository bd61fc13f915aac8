import type { Environment } from '../environment.js';
import type { LeaseInfo } from '../stats.js';
import type { Entry } from './entry.js';

export function describeLease({ clock, driver }: Environment, entry: Entry): LeaseInfo {
  return {
    connectionId: entry.id,
    serverId: driver.link?.serverId?.(entry.connection),
    ageMs: Math.round(clock.now() - entry.lentAt),
    ...entry.session.describe(),
    callSite: entry.callSite?.stack?.replace(/^.*\n/, ''),
    longLived: entry.holder === 'long-lived',
  };
}
