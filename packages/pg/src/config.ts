import { cleanUrl, errorField, invalidTarget, TCP_KEEPALIVE_MS } from '@pool/core/adapter';
import type { ConnectionOptions } from 'node:tls';
import type { Client, ClientConfig } from 'pg';
import { parseIntoClientConfig } from 'pg-connection-string';

export interface SessionConfig extends ClientConfig {
  /** A subclass of pg's Client to use in its place. */
  Client?: new (config: ClientConfig) => Client;
  requireChannelBinding?: boolean;
  /** The ports of a list of hosts, with commas between them. */
  ports?: string;
  connect_timeout?: string | number;
  target_session_attrs?: string;
  load_balance_hosts?: string;
  channel_binding?: string;
  require_auth?: string;
}

const SCHEMES = ['postgres', 'postgresql', 'pg'];
const POOL_KEYS = ['max', 'min', 'idleTimeoutMillis', 'maxLifetimeSeconds', 'maxUses'];
const TLS_PARAMETERS = new Set([
  'sslmode',
  'sslcert',
  'sslkey',
  'sslrootcert',
  'sslpassword',
  'sslnegotiation',
]);
const SSL_MODES = new Set(['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full', 'no-verify']);

const invalid = (problem: string) => invalidTarget('pgDriver', problem);

export function resolveConfig(given: string | ClientConfig): SessionConfig {
  const config = typeof given === 'string' ? { connectionString: given } : given;
  const poolKey = POOL_KEYS.find((key) => key in config);
  if (poolKey !== undefined)
    throw invalid(`"${poolKey}" is an option of pg.Pool. Pool options go to createPool().`);
  if ('connectionString' in config && !config.connectionString?.trim() && config.host === undefined) {
    throw invalid('connectionString is unset or empty. Check the environment variable that holds it.');
  }
  return mergeConfig(config);
}

/** As in pg, the URL wins. Unlike in pg, it does not wipe out a password or TLS settings that it says nothing of. */
export function mergeConfig(config: SessionConfig): SessionConfig {
  const { connectionString, ...rest } = config;
  const merged: SessionConfig = {
    keepAlive: true,
    keepAliveInitialDelayMillis: TCP_KEEPALIVE_MS,
    ...defined(rest),
  };
  // pg hides the password from enumeration in configs that it has seen.
  if (config.password !== undefined) merged.password = config.password;
  if (!connectionString?.trim()) return merged;

  const { ssl, sslmode, ...fromUrl } = parseUrl(connectionString);
  Object.assign(merged, defined(fromUrl));
  if (ssl === undefined) return merged;
  const own = typeof config.ssl === 'object' ? config.ssl : undefined;
  if (ssl ? sslmode?.startsWith('verify') && own?.rejectUnauthorized === false : config.ssl) {
    throw invalid('the sslmode of the URL contradicts the "ssl" option. Keep one of them.');
  }
  merged.ssl = ssl && own ? { ...(ssl as ConnectionOptions), ...own, ...defined({ key: own.key }) } : ssl;
  return merged;
}

function defined<T extends object>(values: T): Partial<T> {
  return Object.fromEntries(
    Object.entries(values).filter(([, value]) => value !== undefined && value !== ''),
  ) as Partial<T>;
}

function parseUrl(text: string): SessionConfig & { sslmode?: string } {
  // pg's two forms for a Unix socket: "/directory database" and "socket:/directory?db=database".
  if (/^(\/|socket:)/.test(text)) return parseIntoClientConfig(text);
  const url = cleanUrl('pgDriver', text, SCHEMES);
  const parameters = url.searchParams;
  normaliseTls(parameters);
  const requireChannelBinding = parameters.get('channel_binding') === 'require';
  if (requireChannelBinding && !parameters.has('sslmode')) parameters.set('sslmode', 'verify-full');

  let config: SessionConfig;
  try {
    config = parseIntoClientConfig(url.href);
  } catch (error) {
    const path = errorField(error, 'path');
    throw invalid(
      path ? `cannot read the TLS file ${path}.` : 'the URL has an invalid port or TLS parameter.',
    );
  }
  config.database = parameters.get('dbname') ?? decodeURIComponent(url.pathname.slice(1));
  if (requireChannelBinding) config.enableChannelBinding = config.requireChannelBinding = true;
  const passphrase = parameters.get('sslpassword');
  if (passphrase !== null && typeof config.ssl === 'object') config.ssl.passphrase = passphrase;
  return config;
}

/** Brings the usual spellings to libpq's, and refuses any TLS parameter that pg would drop. */
function normaliseTls(parameters: URLSearchParams): void {
  let sslOn: boolean | undefined;
  for (const [key, raw] of [...parameters]) {
    const name = key.trim().toLowerCase().replaceAll(/[-_]/g, '');
    if (!/ssl|tls|requirepeer|gssenc/.test(name)) continue;
    parameters.delete(key);
    const value = raw.trim();
    if (value === '') continue;
    const mode = value.toLowerCase().replace('_', '-');
    if (name === 'ssl' && ['true', '1', 'false', '0'].includes(mode)) {
      sslOn = mode === 'true' || mode === '1';
    } else if (name === 'ssl' || name === 'sslmode') {
      if (!SSL_MODES.has(mode)) throw invalid(`sslmode must be one of ${[...SSL_MODES].join(', ')}.`);
      if ((parameters.get('sslmode') ?? mode) !== mode)
        throw invalid('the URL gives two different TLS modes.');
      parameters.set('sslmode', mode);
    } else if (name === 'sslrootcert' && value === 'system') {
      sslOn = true;
    } else if (TLS_PARAMETERS.has(name)) {
      parameters.set(name, value);
    } else if (!(name === 'gssencmode' && mode !== 'require')) {
      throw invalid(
        `pg does not support the URL parameter "${key.slice(0, 40)}". Use the "ssl" option of a config object.`,
      );
    }
  }
  if (sslOn === undefined) return;
  const mode = parameters.get('sslmode');
  if (mode !== null && sslOn === (mode === 'disable')) throw invalid('the URL turns TLS both on and off.');
  if (mode === null) parameters.set(sslOn ? 'ssl' : 'sslmode', sslOn ? 'true' : 'disable');
}
