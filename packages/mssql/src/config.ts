import { applyAuthentication } from './authentication.js';
import type { MssqlConfig, MssqlTarget } from './config-types.js';
import { readSettings } from './connection-string.js';
import { invalid, toBoolean, toEncrypt, toInteger } from './setting-values.js';
import { configFromSettings } from './settings.js';

/** TLS settings in places where mssql does not look. */
const MISPLACED_TLS_KEYS = ['ssl', 'tls', 'sslmode', 'ca', 'cryptoCredentialsDetails', 'serverName'];

export function parseConnectionString(text: string): MssqlConfig {
  const settings = readSettings(text);
  const config = configFromSettings(settings);
  applyAuthentication(config, settings);
  return config;
}

/** Reads any string in `given`. A plain config is returned as it is. */
export function readConfig(given: string | MssqlTarget): MssqlConfig {
  if (typeof given === 'string') return parseConnectionString(given);
  if (!('connectionString' in given)) return given;
  const { connectionString, ...beside } = given;
  const base: MssqlConfig = connectionString ? parseConnectionString(connectionString) : { server: '' };
  const { encrypt, trustServerCertificate } = beside;
  return {
    ...base,
    ...defined(beside),
    options: {
      ...base.options,
      ...defined({ encrypt, trustServerCertificate }),
      ...defined(beside.options),
    },
    pool: { ...base.pool, ...beside.pool },
  };
}

function defined<T extends object>(object: T | undefined): Partial<T> {
  return Object.fromEntries(Object.entries(object ?? {}).filter(([, value]) => value !== undefined)) as T;
}

/** A checked copy, because mssql changes the object that it is given. */
export function resolveConfig(given: string | MssqlTarget): MssqlConfig {
  const config = { ...readConfig(given) };
  const options = (config.options = { ...config.options });
  if (typeof config.server !== 'string' || config.server.trim() === '')
    throw invalid('no server is named. Give it as `server` in a config, or as Server= in a string.');
  config.server = config.server.trim();
  if (config.port) config.port = toInteger('port', config.port, 1, 65_535);

  const misplaced = MISPLACED_TLS_KEYS.find((key) => Reflect.get(config, key) ?? false);
  if (misplaced !== undefined || Reflect.get(options, 'ssl')) {
    throw invalid(
      `mssql would ignore \`${misplaced ?? 'options.ssl'}\`. TLS is set by encrypt, trustServerCertificate, ` +
        'serverName and cryptoCredentialsDetails, in `options`.',
    );
  }
  options.encrypt = toEncrypt(options.encrypt ?? config.encrypt ?? true);
  options.trustServerCertificate = toBoolean(
    'trustServerCertificate',
    options.trustServerCertificate ?? config.trustServerCertificate ?? false,
  );
  checkLogin(config);
  return config;
}

function checkLogin(config: MssqlConfig): void {
  if ((config.authentication?.type ?? config.authentication_type) !== undefined) return;
  const azure = config.token ?? config.clientId ?? config.clientSecret ?? config.msiEndpoint;
  if (azure !== undefined && config.user === undefined)
    throw invalid('Azure credentials are given, but no authentication type that would use them.');
  if (config.options?.trustedConnection === true && config.domain === undefined && config.user === undefined)
    throw invalid("tedious cannot log in as the process's Windows user. Give domain, user and password.");
}
