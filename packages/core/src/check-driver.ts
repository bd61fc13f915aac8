import { PoolError } from './errors.js';

/** The members that each capability cannot do without. */
const REQUIRED: Record<string, string[]> = {
  '': ['connect', 'validate', 'close'],
  errors: ['classify'],
  link: ['destroy'],
  queries: ['dialect', 'run'],
  status: ['read', 'settle'],
  session: ['reset'],
  replication: ['isReadOnly'],
};

/** Outside their capability the pool would not see these, and a session could leak unnoticed. */
const BELONGS_IN = new Map([
  ['query', 'queries.run'],
  ['state', 'status.read'],
  ['reset', 'session.reset'],
  ['classify', 'errors.classify'],
  ['destroy', 'link.destroy'],
  ['watch', 'link.watch'],
  ['unref', 'link.unref'],
]);

type Members = Partial<Record<string, unknown>> | null | undefined;

export function checkDriver(given: unknown): void {
  const driver = given as Members;
  const missing = Object.entries(REQUIRED).flatMap(([name, members]) => {
    const capability = name === '' ? (driver ?? {}) : (driver?.[name] as Members);
    const lacking =
      capability === undefined ? [] : members.filter((member) => capability?.[member] === undefined);
    return lacking.map((member) => (name === '' ? member : `${name}.${member}`));
  });
  if (missing.length > 0) {
    const message = `createPool needs a driver, such as pgDriver(url); this one has no ${missing.join(', ')}.`;
    throw new PoolError('POOL_INVALID_OPTION', message);
  }
  const moves = [...BELONGS_IN].filter(([member]) => typeof driver?.[member] === 'function');
  if (moves.length > 0) {
    const advice = moves.map(([member, place]) => `${member} to ${place}`).join(', ');
    throw new PoolError(
      'POOL_INVALID_OPTION',
      `this driver has members outside their capability. Move ${advice}.`,
    );
  }
}
