import { invalidTarget, TCP_KEEPALIVE_MS, unquote } from '@pool/core/adapter';
import type { ConnectionOptions } from 'node:tls';
import type { Client, ClientConfig } from 'pg';
import type { UrlTls } from './config-tls.js';
import { readUrl } from './config-url.js';
import { addressesOf, wantedRole, type HostOptions } from './hosts.js';
import { loginRules, type LoginOptions } from './login-rules.js';

export interface ConnectionConfig extends ClientConfig, HostOptions, LoginOptions {
  /** A subclass of pg's Client to use in its place. */
  Client?: new (config: ClientConfig) => Client;
}

const POOL_KEYS = ['max', 'min', 'idleTimeoutMillis', 'maxLifetimeSeconds', 'maxUses'];

const invalid = (problem: string) => invalidTarget('pgDriver', problem);

/** The config for `pgDriver`. The URL wins over the options beside it, and whatever is in doubt is refused. */
export function resolveConfig(given: string | ClientConfig): ConnectionConfig {
  const config = typeof given === 'string' ? { connectionString: given } : given;
  const poolKey = POOL_KEYS.find((key) => key in config);
  if (poolKey !== undefined)
    throw invalid(`"${poolKey}" is an option of pg.Pool. Pool options go to createPool().`);
  const text = unquote(config.connectionString ?? '');
  if ('connectionString' in config && text === '' && config.host === undefined)
    throw invalid('connectionString is unset or empty. Check the environment variable that holds it.');

  const resolved = withDefaults(config);
  if (text !== '') {
    const url = readUrl(text, false);
    const skipsVerifying = tlsOptions(config.ssl)?.rejectUnauthorized === false;
    if (url.verifies ? skipsVerifying : url.ssl === false && config.ssl)
      throw invalid('the sslmode of the URL contradicts the "ssl" option. Keep one of them.');
    Object.assign(resolved, defined(url.options), mergeTls(url, config.ssl));
    if (tlsOptions(config.ssl)?.rejectUnauthorized)
      resolved.ssl = { ...tlsOptions(resolved.ssl), rejectUnauthorized: true };
  }
  // Each of these throws for a bad value, which is better now than at the first query.
  for (const read of [addressesOf, wantedRole, loginRules]) read(resolved);
  return resolved;
}

/**
 * The config for the drop-in. As in pg, the URL decides the address and the login, even where it is silent.
 * Unlike in pg, it does not wipe out a password or TLS settings that it says nothing of.
 */
export function mergeConfig(config: ConnectionConfig): ConnectionConfig {
  const merged = withDefaults(config);
  const text = unquote(config.connectionString ?? '');
  if (text === '') return merged;
  const url = readUrl(text, true);
  const password = url.options.password || process.env.PGPASSWORD || config.password;
  return Object.assign(merged, url.options, { password }, mergeTls(url, config.ssl));
}

function withDefaults(config: ConnectionConfig): ConnectionConfig {
  return {
    keepAlive: true,
    keepAliveInitialDelayMillis: TCP_KEEPALIVE_MS,
    // pg hides the password from enumeration in configs that it has seen.
    ...defined({ ...config, password: config.password, connectionString: undefined }),
  };
}

function mergeTls({ ssl, verifies }: UrlTls, option: ClientConfig['ssl']): Pick<ClientConfig, 'ssl'> {
  if (ssl === undefined) return {};
  const own = tlsOptions(option);
  if (ssl === false || own === undefined) return { ssl };
  const fromUrl = ssl === true ? {} : ssl;
  // pg hides the key from enumeration too.
  const merged = { ...own, ...defined({ key: own.key }), ...fromUrl };
  return { ssl: verifies ? { ...merged, rejectUnauthorized: true } : merged };
}

function tlsOptions(ssl: ClientConfig['ssl']): ConnectionOptions | undefined {
  return ssl && typeof ssl === 'object' ? ssl : undefined;
}

function defined<T extends object>(values: T): Partial<T> {
  return Object.fromEntries(
    Object.entries(values).filter(([, value]) => value !== undefined && value !== ''),
  ) as Partial<T>;
}
