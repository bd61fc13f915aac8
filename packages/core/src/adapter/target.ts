import { PoolError } from '../errors.js';

/** What a driver function takes. `undefined` is allowed so that an unset variable gets a clear error. */
export type Target<Config> = string | Config | undefined | (() => Promise<string | Config> | string | Config);

export interface ConfigSource<Resolved> {
  /** True if each call may give other credentials. */
  readonly refreshes: boolean;
  get(): Promise<Resolved>;
}

export const ENCODING_ADVICE =
  'Percent-encode any @ : / ? # % in the user name and password (encodeURIComponent).';

/** Never quotes the target, which may hold a password. */
export function invalidTarget(driver: string, problem: string): PoolError {
  return new PoolError('POOL_INVALID_OPTION', `${driver}: ${problem}`);
}

/** Checks a fixed target now, and a function's result before every connect. */
export function configSource<Config extends object, Resolved>(
  driver: string,
  target: Target<Config>,
  resolve: (given: string | Config) => Resolved,
): ConfigSource<Resolved> {
  const check = (given: unknown): Resolved => {
    if (given instanceof URL) return resolve(given.href);
    if (typeof given === 'string' && unquote(given) !== '') return resolve(unquote(given));
    if (typeof given === 'object' && given !== null && !Array.isArray(given) && !('then' in given)) {
      return resolve(given as Config);
    }
    if (given === undefined || given === null || typeof given === 'string') {
      throw invalidTarget(
        driver,
        'the database URL is unset or empty. Check the environment variable that holds it.',
      );
    }
    throw invalidTarget(driver, 'expected a URL, a config object, or a function that returns either.');
  };
  if (typeof target === 'function') return { refreshes: true, get: async () => check(await target()) };
  const fixed = check(target);
  return { refreshes: false, get: () => Promise.resolve(fixed) };
}

/** Drops the white space and quotes that an env file leaves around a value. */
export function unquote(text: string): string {
  return text
    .trim()
    .replace(/^(["'])(.*)\1$/s, '$2')
    .trim();
}

/** Parses a database URL, and refuses one that could be read in two ways. `schemes` have no colon. */
export function cleanUrl(driver: string, text: string, schemes: readonly string[]): URL {
  const invalid = (problem: string) => invalidTarget(driver, `the database URL ${problem}`);
  const trimmed = unquote(text);
  // SQLAlchemy adds its own driver to the scheme, as in postgresql+asyncpg.
  const scheme = /^([a-z][a-z\d]*)(?:\+\w+)?:\/\//i.exec(trimmed)?.[1]?.toLowerCase();
  if (scheme === undefined || !schemes.includes(scheme)) {
    throw invalid(`must start with ${schemes.map((name) => `${name}://`).join(' or ')}.`);
  }
  if (/^[^/]*\/\/(?:[^/?#]*@)?[^/?#@,]*,[^/?#@]*(?:[/?][^@]*)?$/.test(trimmed)) {
    throw invalid('names several hosts. Use failover([...]) with one driver for each.');
  }
  // URL needs a host after credentials, but a socket path or a default may stand in for one.
  const url = URL.parse(trimmed.replace(/^([^/]*\/\/[^/?#]*@)(?=[/?]|$)/, '$1localhost'));
  if (url === null) throw invalid(`has no valid host and port. ${ENCODING_ADVICE}`);
  const cutShort = url.pathname + url.search.replace(/=.*/, '');
  if (trimmed.includes('#') || cutShort.includes('@')) throw invalid(`is ambiguous. ${ENCODING_ADVICE}`);
  try {
    for (const part of [url.username, url.password, url.hostname, url.pathname]) decodeURIComponent(part);
  } catch {
    throw invalid(`has a % that starts no valid escape. ${ENCODING_ADVICE}`);
  }
  if (/&[\w.-]+=/.test(url.pathname)) throw invalid('has & where its parameters should start with ?.');
  if (/[?&]password=[^&]*&[^&=]+(&|$)/.test(url.search))
    throw invalid('is ambiguous. Percent-encode any & in the password.');
  url.pathname = url.pathname.replace(/(?<=.)\/$/, '');
  for (const key of url.searchParams.keys()) {
    if (new Set(url.searchParams.getAll(key)).size > 1)
      throw invalid('gives one parameter two different values.');
  }
  url.protocol = `${schemes[0] ?? scheme}:`;
  return url;
}
