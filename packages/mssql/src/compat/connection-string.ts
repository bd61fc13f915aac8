import { parse } from '@tediousjs/connection-string';
import mssql from 'mssql';
import { parseConnectionString } from '../config.js';
import type { MssqlConfig } from '../config-types.js';
import { canonical, invalid, toBoolean } from '../setting-values.js';
import { configFromSettings } from '../settings.js';

/** Settings that mssql passes over, and whose absence it cannot make up for. */
const HONOURED = new Map([
  ['hostnameincertificate', 'hostnameincertificate'],
  ['sslrootcert', 'sslrootcert'],
  ['trustservercertificateca', 'sslrootcert'],
  ['applicationname', 'applicationname'],
  ['app', 'applicationname'],
]);
/** They ask for a check that tedious cannot make from a string. */
const UNCHECKED = ['servercertificate', 'certificate', 'truststore', 'sslcert'];

/** Reads a string as mssql does, but with all the TLS that it asks for. What mssql cannot read gets our parser. */
export function parseLikeMssql(text: string): MssqlConfig {
  const config = stockConfig(text);
  if (config === undefined) return parseConnectionString(text);
  const given = new Map([...parse(text)].map(([key, value]) => [canonical(key), value.trim()] as const));
  const says = (name: string) => canonical(given.get(name) ?? '');
  // mssql would try a SQL login, with no password.
  const isUnknownAzure =
    says('authentication').includes('activedirectory') && config.authentication_type === 'default';
  if (isUnknownAzure && (!config.password || says('authentication').includes('principal')))
    return parseConnectionString(text);

  const extra = [...given].flatMap(([key, value]) => {
    const name = HONOURED.get(key);
    return name === undefined || value === '' ? [] : [[name, value] as const];
  });
  const options = { ...config.options, ...configFromSettings(new Map(extra)).options };
  // Before version 12, mssql reads `strict` as true.
  if (says('encrypt') === 'strict') options.encrypt = 'strict';
  // mssql reads any word that it does not know as true.
  if (options.trustServerCertificate && says('trustservercertificate') !== '')
    options.trustServerCertificate = toBoolean('trustServerCertificate', says('trustservercertificate'));

  const asks = (name: string) => !['', 'false', 'no', '0', 'disable', 'allow', 'prefer'].includes(says(name));
  const verifies = options.encrypt !== false && options.trustServerCertificate !== true;
  const ignored =
    UNCHECKED.find(asks) ??
    (options.encrypt === false ? ['ssl', 'tls', 'sslmode'].find(asks) : undefined) ??
    (!verifies && says('sslmode').startsWith('verify') ? 'sslmode' : undefined);
  if (ignored !== undefined) {
    throw invalid(
      `mssql would ignore "${ignored}", and connect with weaker TLS than that asks for. Use encrypt, ` +
        'trustServerCertificate, hostNameInCertificate and sslrootcert.',
    );
  }
  return { ...config, options };
}

function stockConfig(text: string): MssqlConfig | undefined {
  try {
    const config = mssql.ConnectionPool.parseConnectionString(text);
    return config.server ? config : undefined;
  } catch {
    // Its message may quote the password.
    return undefined;
  }
}
