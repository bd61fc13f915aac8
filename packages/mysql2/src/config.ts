import { cleanUrl, errorField, invalidTarget, TCP_KEEPALIVE_MS, words } from '@pool/core/adapter';
import type { ConnectionConfig, ConnectionOptions, PoolOptions } from 'mysql2';
import { untyped, type Settings } from './internals.js';
import { atLeastAsAsked, isTlsParameter, tlsFromUrl, verifyingHost } from './tls.js';

export type Mysql2Config = ConnectionOptions;

const FLAGS = words(`allowPublicKeyRetrieval bigNumberStrings compress dateStrings debug decimalNumbers
  disableEval enableCleartextPlugin enableKeepAlive gracefulEnd insecureAuth jsonStrings multipleStatements
  namedPlaceholders nestTables noBackslashEscapes pipelining rowsAsArray stringifyObjects supportBigNumbers
  trace typeCast resetOnRelease waitForConnections`);
const NUMBERS = words(`charsetNumber connectTimeout keepAliveInitialDelay maxAllowedPacket
  maxPreparedStatements port connectionLimit idleTimeout maxIdle queueLimit`);
const TEXTS = words(`charset database flags host localAddress password password1 password2 password3
  serverPublicKey socketPath timezone user`);
const OTHERS = words(`authPlugins authSwitchHandler connectAttributes infileStreamFactory passwordSha1 Promise
  queryFormat ssl stream uri`);
const KNOWN = new Set([...FLAGS, ...NUMBERS, ...TEXTS, ...OTHERS]);
const STOCK_POOL_OPTIONS = words(
  'connectionLimit idleTimeout maxIdle queueLimit resetOnRelease waitForConnections',
);
const ALIASES = new Map([
  ['socket', 'socketPath'],
  ['unix_socket', 'socketPath'],
]);

const DEFAULTS: ConnectionOptions = {
  // The pool has its own deadline for a connect.
  connectTimeout: 0,
  // The server's limit, 16,382 by default, is shared by every connection of every pool.
  maxPreparedStatements: 64,
  supportBigNumbers: true,
  trace: false,
};

const invalid = (problem: string) => invalidTarget('mysql2', problem);

/** The settings for `mysql2Driver`: mysql2's own, with safe defaults and nothing ignored. */
export function resolveConfig(given: string | Mysql2Config): Settings {
  const options = withStrictUrl(given);
  for (const key of Object.keys(options)) {
    if (STOCK_POOL_OPTIONS.includes(key))
      throw invalid(`"${key}" is an option of mysql2's pool. Give the pool's options to createPool.`);
    if (!KNOWN.has(key))
      throw invalid(`"${/^[\w.-]{1,40}$/.test(key) ? key : '...'}" is not an option of mysql2.`);
  }
  if (options.password !== undefined && typeof options.password !== 'string')
    throw invalid('"password" must be a string. For one that changes, give mysql2Driver a function.');
  if (options.stream !== undefined && typeof options.stream !== 'function')
    throw invalid('"stream" must be a function, since every connection needs its own.');
  if (options.timezone !== undefined && !/^(local|Z|[ +-]\d\d:\d\d)$/.test(options.timezone))
    throw invalid('"timezone" must be local, Z, or an offset such as +02:00.');
  try {
    return toSettings({ ...DEFAULTS, ...options, ssl: verifyingHost(options.ssl ?? false) });
  } catch (error) {
    throw invalid(errorField(error, 'message') ?? 'the options are not valid.');
  }
}

export function toSettings(options: ConnectionOptions): Settings {
  return new untyped.ConnectionConfig({ keepAliveInitialDelay: TCP_KEEPALIVE_MS, ...options });
}

/** The drop-in's options: a URL is read by mysql2 itself, and only TLS that mysql2 would drop is added. */
export function withUrl(given: string | PoolOptions): PoolOptions {
  const { uri, ...own } = typeof given === 'string' ? { uri: given } : given;
  if (!uri && typeof given !== 'string') return own;
  let fromUrl: object;
  try {
    fromUrl = (untyped.ConnectionConfig as unknown as ConnectionConfig).parseUrl(uri ?? '');
  } catch {
    // mysql2's own error would quote the password.
    return withStrictUrl(given);
  }
  const options: Record<string, unknown> = { ...own };
  for (const [key, value] of Object.entries(fromUrl)) {
    if (key === 'ssl' || !isTlsParameter(key)) options[key] ||= value;
  }
  return { ...options, ssl: atLeastAsAsked(options.ssl, [...new URL(uri ?? '').searchParams]) };
}

/** As in mysql2, the options beside `uri` win. */
function withStrictUrl(given: string | PoolOptions): PoolOptions {
  if (typeof given === 'string') return parseUrl(given);
  const { uri, ...rest } = given;
  const fromUrl: Record<string, unknown> = uri ? { ...parseUrl(uri) } : {};
  const own = Object.entries(rest as Record<string, unknown>).filter(
    ([key, value]) => value !== undefined && value !== null && (Boolean(value) || !(key in fromUrl)),
  );
  const options: PoolOptions = { ...fromUrl, ...Object.fromEntries(own) };
  if (typeof fromUrl.ssl === 'object' && typeof rest.ssl === 'object')
    options.ssl = { ...fromUrl.ssl, ...rest.ssl };
  return options;
}

function parseUrl(text: string): PoolOptions {
  const url = cleanUrl('mysql2', text, ['mysql', 'mysql2', 'mariadb']);
  const host = decodeURIComponent(url.hostname).replace(/^\[(.*)\]$/, '$1');
  const parts = {
    [host.startsWith('/') ? 'socketPath' : 'host']: host,
    port: Number(url.port),
    user: decodeURIComponent(url.username),
    password: decodeURIComponent(url.password),
    database: decodeURIComponent(url.pathname.slice(1)),
  };
  const options = new Map<string, unknown>(Object.entries(parts).filter(([, value]) => value));
  const tls: [string, string][] = [];
  for (const [name, value] of new Map(url.searchParams)) {
    const key = name === 'host' && value.startsWith('/') ? 'socketPath' : (ALIASES.get(name) ?? name);
    if (isTlsParameter(name)) tls.push([name, value]);
    else if (/ssl|tls|cert/i.test(name)) throw invalid(`the TLS parameter "${name}" is not supported.`);
    else if (options.has(key)) throw invalid(`the database URL gives "${key}" twice.`);
    else options.set(key, parseValue(key, value));
  }
  if (tls.length > 0) options.set('ssl', tlsFromUrl(tls));
  return Object.fromEntries(options);
}

function parseValue(key: string, text: string): unknown {
  // Prisma writes a socket path in brackets.
  if (key === 'socketPath') return text.replace(/^\((.*)\)$/, '$1');
  if (!KNOWN.has(key) || (TEXTS.includes(key) && !(key === 'flags' && text.startsWith('[')))) return text;
  let value: unknown;
  try {
    value = JSON.parse(/^(true|false)$/i.test(text) ? text.toLowerCase() : text);
  } catch {
    if (key === 'nestTables') return text;
  }
  if (FLAGS.includes(key) && (value === 0 || value === 1)) return value === 1;
  if (NUMBERS.includes(key) ? typeof value === 'number' : value !== undefined && typeof value !== 'string')
    return value;
  const expected = NUMBERS.includes(key) ? 'a number' : FLAGS.includes(key) ? 'true or false' : 'JSON';
  throw invalid(`"${key}" in the database URL must be ${expected}.`);
}
