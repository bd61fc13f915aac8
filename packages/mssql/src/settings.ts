import { readFileSync } from 'node:fs';
import { errorField, words } from '@pool/core/adapter';
import mssql from 'mssql';
import type { MssqlConfig } from './config-types.js';
import type { Settings } from './connection-string.js';
import { canonical, invalid, toBoolean, toEncrypt, toInteger } from './setting-values.js';

type Part = Partial<MssqlConfig>;

/** The longest timer, for the 0 that means no limit. */
const NO_LIMIT_MS = 2 ** 31 - 1;

const READERS = new Map<string, (value: string, name: string) => Part>(
  Object.entries({
    server: readServer,
    port: (value: string) => ({ port: toInteger('port', value, 1, 65_535) }),
    instancename: (instanceName: string) => ({ options: { instanceName } }),
    database: (database: string) => ({ database }),
    user: (user: string) => ({ user }),
    password: (password: string) => ({ password }),
    domain: (domain: string) => ({ domain }),
    clientid: (clientId: string) => ({ clientId }),
    clientsecret: (clientSecret: string) => ({ clientSecret }),
    tenantid: (tenantId: string) => ({ tenantId }),
    token: (token: string) => ({ token }),
    msiendpoint: (msiEndpoint: string) => ({ msiEndpoint }),
    msisecret: (msiSecret: string) => ({ msiSecret }),
    encrypt: (value: string) => ({ options: { encrypt: toEncrypt(value) } }),
    trustservercertificate: flag('trustServerCertificate'),
    hostnameincertificate: (serverName: string) => ({ options: { serverName } }),
    sslrootcert: (path: string) => ({ options: { cryptoCredentialsDetails: { ca: readAuthority(path) } } }),
    applicationname: (appName: string) => ({ options: { appName } }),
    applicationintent: readIntent,
    currentlanguage: (language: string) => ({ options: { language } }),
    workstationid: (workstationId: string) => ({ options: { workstationId } }),
    multisubnetfailover: flag('multiSubnetFailover'),
    useutc: flag('useUTC'),
    packetsize: (value: string, name: string) => ({ options: { packetSize: toInteger(name, value) } }),
    connectiontimeout: (value: string, name: string) => ({
      connectionTimeout: seconds(name, value) || NO_LIMIT_MS,
    }),
    commandtimeout: (value: string, name: string) => ({ requestTimeout: seconds(name, value) }),
    requesttimeout: (value: string, name: string) => ({ requestTimeout: toInteger(name, value) }),
    stream: (value: string, name: string) => ({ stream: toBoolean(name, value) }),
    parsejson: (value: string, name: string) => ({ parseJSON: toBoolean(name, value) }),
    maxpoolsize: (value: string, name: string) => ({ pool: { max: toInteger(name, value, 1) } }),
    minpoolsize: (value: string, name: string) => ({ pool: { min: toInteger(name, value) } }),
  }),
);

/** Read with the authentication type, or about parts of other clients that do not exist here. */
const PASSED_OVER = new Set(
  words(`authentication integratedsecurity asynchronousprocessing async connectretrycount connectretryinterval
    connectionlifetime loadbalancetimeout driver enlist multipleactiveresultsets marsconnection
    persistsecurityinfo poolblockingperiod pooling provider transparentnetworkipresolution typesystemversion`),
);

/** Names that are safe to quote. Any other may be the tail of a password that was not escaped. */
const UNSUPPORTED = new Set(
  words(`ssl sslmode tls sslcert sslkey certificate servercertificate truststore truststorepassword
    columnencryptionsetting failoverpartner attachdbfilename userinstance schema networklibrary
    transactionbinding connectionlimit pooltimeout`),
);

/** Unlike mssql's own parser, this drops nothing that matters without saying so. */
export function configFromSettings(settings: Settings): MssqlConfig {
  let config: MssqlConfig = { server: '', options: {}, pool: {} };
  for (const [name, value] of settings) {
    if (PASSED_OVER.has(name)) continue;
    const part = READERS.get(name)?.(value, name);
    if (part === undefined) throw unknownSetting(name);
    const options = { ...config.options, ...part.options };
    config = { ...config, ...part, options, pool: { ...config.pool, ...part.pool } };
  }
  // As in Microsoft's clients, a port saves looking the instance up. mssql would drop the port.
  if (config.port !== undefined) delete config.options?.instanceName;
  return config;
}

function unknownSetting(name: string): Error {
  if (UNSUPPORTED.has(name)) {
    return invalid(
      `the setting "${name}" is not supported. For TLS there are encrypt, trustServerCertificate, ` +
        'hostNameInCertificate and sslrootcert.',
    );
  }
  return invalid(
    'the connection string has an unknown setting, not named here because it may be part of a password. ' +
      'Check the spelling, and escape any ; or & in a value.',
  );
}

function readServer(value: string): Part {
  if (/^np:/i.test(value)) throw invalid('Named Pipes are not supported. Name a host and a TCP port.');
  if (/[;={}"']/.test(value)) throw invalid('the server name is not valid.');
  if (/^\(localdb\)/i.test(value)) throw invalid('LocalDB has no TCP port, so tedious cannot reach it.');
  // The port follows a comma, but people also type a colon.
  const address = value.replace(/^tcp:/i, '').replace(/^([^:,]+|\[.+\]):(\d+)$/, '$1,$2');
  const parsed = mssql.ConnectionPool.parseConnectionString(`Server=${address}`);
  const server = parsed.server.replace(/^\[(.*)\]$/, '$1');
  const port = /,([^\\]*)/.exec(address)?.[1];
  return port === undefined
    ? { server, options: parsed.options }
    : { server, port: toInteger('port', port, 1, 65_535) };
}

function readIntent(value: string): Part {
  const intent = canonical(value);
  if (intent === 'readonly' || intent === 'readwrite')
    return { options: { readOnlyIntent: intent === 'readonly' } };
  throw invalid('ApplicationIntent must be ReadOnly or ReadWrite.');
}

function readAuthority(path: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw invalid(`the certificate file in sslrootcert cannot be read (${errorField(error, 'code') ?? ''}).`);
  }
}

function flag(option: keyof mssql.IOptions): (value: string) => Part {
  return (value) => ({ options: { [option]: toBoolean(option, value) } });
}

function seconds(name: string, value: string): number {
  return toInteger(`${name}, in seconds,`, value, 0, Math.floor(NO_LIMIT_MS / 1000)) * 1000;
}
