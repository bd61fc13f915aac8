import { errorField, PoolError } from './errors.js';
import type { Config, LiveOptions, OptionsWith } from './options.js';

interface Rule {
  readonly expected: string;
  /** The clean value, or `undefined` if the input is not acceptable. */
  parse(input: unknown): unknown;
}
type Rules = Readonly<Record<string, Rule>>;

function numeric(expected: string, accepts: (value: number) => boolean): Rule {
  return {
    expected,
    parse(input) {
      const value =
        typeof input === 'string' && /^(\d+(\.\d+)?|Infinity)$/.test(input.trim()) ? +input : input;
      return typeof value === 'number' && accepts(value) ? value : undefined;
    },
  };
}

function oneOf(...choices: string[]): Rule {
  return {
    expected: `one of ${choices.map((choice) => `'${choice}'`).join(', ')}`,
    parse: (input) =>
      choices.find((choice) => typeof input === 'string' && choice === input.trim().toLowerCase()),
  };
}

function exactly(expected: string, accepts: (input: unknown) => boolean): Rule {
  return { expected, parse: (input) => (accepts(input) ? input : undefined) };
}

const FLAGS = new Map([
  ['true', true],
  ['1', true],
  ['false', false],
  ['0', false],
]);
const flag: Rule = {
  expected: 'true or false',
  parse: (input) =>
    typeof input === 'string' ? FLAGS.get(input.trim().toLowerCase()) : FLAGS.get(String(input)),
};
const count = numeric('a whole number, 0 or more', (n) => Number.isInteger(n) && n >= 0);
const duration = numeric('a number of milliseconds above 0 (Infinity switches it off)', (n) => n > 0);
const durationOrZero = numeric('a number of milliseconds, 0 or more', (n) => n >= 0);
const callback = exactly('a function', (input) => typeof input === 'function');

const LIVE_RULES: Record<keyof LiveOptions, Rule> = {
  max: numeric('a whole number, 1 or more', (n) => Number.isInteger(n) && n >= 1),
  minIdle: count,
  acquireTimeoutMs: duration,
  connectTimeoutMs: duration,
  queryTimeoutMs: duration,
  validationTimeoutMs: duration,
  aliveBypassWindowMs: durationOrZero,
  idleTimeoutMs: duration,
  maxLifetimeMs: duration,
  keepaliveMs: duration,
  leakThresholdMs: duration,
  maxWaiting: numeric('a whole number, 0 or more, or Infinity', (n) => n >= 0 && Math.floor(n) === n),
  suspendTimeoutMs: durationOrZero,
};

const POOL_RULES: Record<keyof OptionsWith<never>, Rule> = {
  ...LIVE_RULES,
  name: exactly('a string that is not empty', (input) => typeof input === 'string' && input.trim() !== ''),
  allowSuspension: flag,
  onConnect: callback,
  sessionReset: oneOf('auto', 'always', 'never'),
  settings: exactly('a function that gives the settings', (input) => typeof input === 'function'),
  pooler: oneOf('auto', 'none', 'session', 'transaction'),
  budget: exactly(
    'the result of createBudget()',
    (input) => typeof (input as { join?: unknown } | null)?.join === 'function' && !Array.isArray(input),
  ),
  isFatal: callback,
  statementCache: flag,
  readBatching: flag,
};

const DEFAULTS: Omit<Config, 'name'> = {
  max: 10,
  minIdle: 0,
  acquireTimeoutMs: 30_000,
  connectTimeoutMs: 10_000,
  queryTimeoutMs: Infinity,
  validationTimeoutMs: 5_000,
  aliveBypassWindowMs: 500,
  idleTimeoutMs: 600_000,
  maxLifetimeMs: 1_800_000,
  keepaliveMs: 120_000,
  leakThresholdMs: 60_000,
  maxWaiting: 1_000_000,
  suspendTimeoutMs: Infinity,
  allowSuspension: false,
  onConnect: undefined,
  sessionReset: 'auto',
  settings: undefined,
  pooler: 'auto',
  budget: undefined,
  isFatal: undefined,
  statementCache: true,
  readBatching: true,
};

const signal = exactly(
  'an AbortSignal',
  (input) => typeof (input as AbortSignal | null)?.aborted === 'boolean',
);
const query = {
  signal,
  timeoutMs: durationOrZero,
  settings: exactly('an object of names and values', (input) => typeof input === 'object' && input !== null),
  priority: oneOf('normal', 'low'),
};
const isolation = oneOf('read uncommitted', 'read committed', 'repeatable read', 'serializable', 'snapshot');
const fromReplica = {
  ...query,
  maxLagMs: durationOrZero,
  after: exactly(
    'a string from position()',
    (input) => typeof input === 'string' && input !== '' && input.length <= 65_536,
  ),
};
const CALL_RULES = {
  acquire: { ...query, longLived: flag },
  query,
  transaction: {
    ...query,
    ambient: flag,
    rollback: flag,
    isolation,
    readOnly: flag,
    retries: count,
  },
  replicaQuery: fromReplica,
  replicaTransaction: { ...fromReplica, isolation, readOnly: flag },
  position: { signal, timeoutMs: durationOrZero },
  cluster: { name: POOL_RULES.name, catchUpMs: durationOrZero },
  close: { timeoutMs: durationOrZero },
  health: { timeoutMs: duration },
  budget: { max: LIVE_RULES.max },
  failover: { role: oneOf('primary', 'replica', 'any') },
  dropIn: { lazyBorrow: flag },
} satisfies Record<string, Rules>;

let poolsNamed = 0;

export function resolveOptions<S>(driverName: string, options: OptionsWith<S> = {}): Config<S> {
  const given = check(options, POOL_RULES, errorField(options, 'name'));
  return freeze({
    ...DEFAULTS,
    name: given.name ?? `${driverName}-${++poolsNamed}`,
    ...given,
  } as Config<S>);
}

export function reviseOptions(config: Config, changes: LiveOptions): Config {
  return freeze({ ...config, ...check(changes, LIVE_RULES, config.name) });
}

export function checkCallOptions<T extends object>(
  method: keyof typeof CALL_RULES,
  options: T,
  pool?: string,
): T {
  return check(options, CALL_RULES[method], pool) as T;
}

function freeze<S>(config: Config<S>): Config<S> {
  const { minIdle, max, name } = config;
  if (minIdle > max) throw invalid(`option "minIdle" (${minIdle}) must not be above "max" (${max}).`, name);
  return Object.freeze(config);
}

function check(options: unknown, rules: Rules, pool: string | undefined): Record<string, unknown> {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid(`options must be an object, not ${show(options)}.`, pool);
  }
  const clean: Record<string, unknown> = {};
  for (const key in options) {
    const rule = Object.hasOwn(rules, key) ? rules[key] : undefined;
    if (rule === undefined) {
      const fixed = rules === LIVE_RULES && Object.hasOwn(POOL_RULES, key);
      const problem = fixed ? 'cannot change while the pool runs' : 'is unknown';
      throw invalid(`option "${key}" ${problem}. Accepted here: ${Object.keys(rules).join(', ')}.`, pool);
    }
    const input = (options as Record<string, unknown>)[key];
    if (input === undefined) continue;
    clean[key] = rule.parse(input);
    if (clean[key] === undefined)
      throw invalid(`option "${key}" must be ${rule.expected}, not ${show(input)}.`, pool);
  }
  return clean;
}

/** Quotes only what cannot be a URL that was passed in the wrong place. */
function show(value: unknown): string {
  if (typeof value === 'string') return /^[\w .,+-]{0,20}$/.test(value) ? `"${value}"` : 'that string';
  if (typeof value === 'number' || typeof value === 'boolean' || value === null) return String(value);
  return `a value of type ${Array.isArray(value) ? 'array' : typeof value}`;
}

function invalid(message: string, pool: string | undefined): PoolError {
  return new PoolError('POOL_INVALID_OPTION', message, { pool });
}
