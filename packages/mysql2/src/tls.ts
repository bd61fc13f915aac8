import { readFileSync } from 'node:fs';
import { errorField, invalidTarget, words } from '@pool/core/adapter';
import type { SslOptions } from 'mysql2';
import { untyped } from './internals.js';

/** `on` verifies everything unless another parameter says less. `options` leaves it to mysql2's options. */
type Level = 'off' | 'on' | 'options' | 'encrypt' | 'unverified' | 'authority' | 'identity';
type Spellings = Readonly<Record<string, Level>>;

const SWITCH: Spellings = { true: 'on', 1: 'on', false: 'off', 0: 'off' };
const VERIFY: Spellings = { true: 'identity', 1: 'identity', false: 'unverified', 0: 'unverified' };
const MODES: Spellings = {
  disable: 'off',
  disabled: 'off',
  require: 'encrypt',
  required: 'encrypt',
  noverify: 'unverified',
  skipverify: 'unverified',
  verifyca: 'authority',
  verifyfull: 'identity',
  verifyidentity: 'identity',
};
const LEVELS = new Map<string, Spellings>([
  ['ssl', { ...SWITCH, ...MODES }],
  ['tls', { ...SWITCH, ...MODES }],
  ['sslmode', MODES],
  ['usessl', SWITCH],
  ['requiressl', SWITCH],
  ['sslaccept', { strict: 'identity', acceptinvalidcerts: 'unverified' }],
  ['sslverifyservercert', VERIFY],
  ['sslverifyidentity', { true: 'identity', 1: 'identity', false: 'authority', 0: 'authority' }],
  ['verifyservercertificate', VERIFY],
]);
const FILES = new Map<string, 'ca' | 'cert' | 'key'>([
  ['sslca', 'ca'],
  ['sslrootcert', 'ca'],
  ['sslcert', 'cert'],
  ['sslkey', 'key'],
]);

/** Parameters that ask for a protection which mysql2 cannot give from a URL. */
const DEMANDS = /^(ssl|tls)(identity|crl|crlpath|capath|fp)$|certificatekeystoreurl$|^serversslcert$/;

const SSL_OPTIONS = words(`ca cert ciphers crl ecdhCurve key maxVersion minVersion passphrase pfx
  rejectUnauthorized secureOptions sigalgs verifyIdentity`);

const invalid = (problem: string) => invalidTarget('mysql2', `the database URL ${problem}`);
const plain = (word: string) => word.trim().toLowerCase().replace(/[-_]/g, '');

export function isTlsParameter(name: string): boolean {
  return LEVELS.has(plain(name)) || FILES.has(plain(name));
}

/** mysql2's `ssl` option for a URL's TLS parameters. Whatever is in doubt is refused. */
export function tlsFromUrl(parameters: readonly [string, string][]): SslOptions | false {
  const levels = new Set<Level>();
  const ssl: SslOptions = {};
  for (const [name, value] of parameters) {
    const file = FILES.get(plain(name));
    const spellings = LEVELS.get(plain(name)) ?? {};
    if (file !== undefined) {
      ssl[file] = readPem(name, value);
    } else if (Object.hasOwn(spellings, plain(value))) {
      levels.add(spellings[plain(value)] as Level);
    } else if (name === 'ssl' && /^\s*(\{|Amazon RDS$)/.test(value)) {
      Object.assign(ssl, parseOptions(value));
      levels.add('options');
    } else {
      throw invalid(
        `has a value for "${name}" that is not supported. Use ssl-mode=DISABLED, REQUIRED, VERIFY_CA or ` +
          'VERIFY_IDENTITY; there is no mode that may fall back to plain text.',
      );
    }
  }
  // Prisma's URLs name the authority `sslcert`. A client's certificate would come with a key.
  if (ssl.cert !== undefined && ssl.key === undefined && ssl.ca === undefined) {
    ssl.ca = ssl.cert;
    delete ssl.cert;
  }
  return applyLevels(ssl, levels);
}

/** For the drop-in: the `ssl` option as mysql2 has read it, raised to what the URL's other parameters ask for. */
export function atLeastAsAsked(ssl: unknown, parameters: [string, string][]): SslOptions | undefined {
  const isRead = (value: unknown) => (typeof value === 'object' && value !== null) || value === 'Amazon RDS';
  const levelOf = ([name, value]: [string, string]) => LEVELS.get(plain(name))?.[plain(value)];
  const asking = parameters.filter(
    ([name, value]) =>
      isTlsParameter(name) &&
      !/^(|null|allow|prefer|preferred)$/.test(plain(value)) &&
      !(name === 'ssl' && /^\s*(\{|Amazon RDS$)/.test(value)),
  );
  const isOff = asking.some((parameter) => levelOf(parameter) === 'off');
  const demand = parameters.find(([name]) => DEMANDS.test(plain(name)));
  if (demand && !isOff)
    throw invalid(`has the TLS parameter "${demand[0].slice(0, 40)}", which is not supported.`);

  // To say that something is not verified does not ask for TLS.
  const asksNothing = asking.every(
    (parameter) => levelOf(parameter) === 'off' || /^(false|0)$/.test(plain(parameter[1])),
  );
  const asked = asksNothing ? false : tlsFromUrl(asking);
  if (asked === false)
    return (isOff && !isRead(ssl) && ssl !== true ? undefined : ssl) as SslOptions | undefined;
  if (!isRead(ssl)) return asked;
  const read = (typeof ssl === 'string' ? parseOptions(ssl) : ssl) as SslOptions;
  const { rejectUnauthorized, verifyIdentity, ...files } = asked;
  const raised = rejectUnauthorized && {
    rejectUnauthorized,
    verifyIdentity: verifyIdentity || read.verifyIdentity,
  };
  return { ...files, ...read, ...raised };
}

function applyLevels(ssl: SslOptions, levels: Set<Level>): SslOptions | false {
  const contradiction = () => invalid('has TLS parameters that contradict each other.');
  if (levels.has('off')) {
    // To say that nothing is verified does not ask for TLS.
    levels.delete('unverified');
    if (levels.size > 1 || Object.keys(ssl).length > 0) throw contradiction();
    return false;
  }
  if (ssl.rejectUnauthorized === false) levels.add('unverified');
  if (ssl.verifyIdentity !== undefined && (ssl.verifyIdentity || !levels.has('unverified')))
    levels.add(ssl.verifyIdentity ? 'identity' : 'authority');
  const [exact, other] = (['unverified', 'authority', 'identity'] as const).filter((one) => levels.has(one));
  if (other !== undefined || (exact === 'unverified' && ssl.rejectUnauthorized === true))
    throw contradiction();
  if (exact === undefined && !levels.has('encrypt'))
    return levels.has('options') ? ssl : { ...ssl, verifyIdentity: true };
  // As in the mysql client, REQUIRED verifies the certificate only if it is given an authority.
  const level =
    exact ?? (ssl.ca === undefined && ssl.rejectUnauthorized !== true ? 'unverified' : 'authority');
  return { ...ssl, rejectUnauthorized: level !== 'unverified', verifyIdentity: level === 'identity' };
}

function parseOptions(value: string): object {
  if (!value.includes('{')) return untyped.ConnectionConfig.getSSLProfile(value);
  try {
    return JSON.parse(value) as object;
  } catch {
    throw invalid('has an "ssl" parameter that is not valid JSON.');
  }
}

function readPem(name: string, path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw invalid(`names a file in "${name}" that cannot be read (${errorField(error, 'code') ?? 'error'}).`);
  }
}

/** mysql2 accepts a certificate that was issued for any host, unless it is told otherwise. */
export function verifyingHost(ssl: string | boolean | SslOptions): SslOptions | undefined {
  if (ssl === false) return undefined;
  const given: SslOptions =
    typeof ssl === 'string' ? untyped.ConnectionConfig.getSSLProfile(ssl) : ssl === true ? {} : ssl;
  const ignored = Object.keys(given).find((key) => !SSL_OPTIONS.includes(key));
  if (ignored !== undefined) throw new TypeError(`mysql2 would ignore the TLS option "${ignored}".`);
  return { ...given, verifyIdentity: given.verifyIdentity ?? given.rejectUnauthorized !== false };
}
