// The drop-in's reading of a URL, held against pg's own.
import fc from 'fast-check';
import pg from 'pg';
import { afterEach, expect, test, vi } from 'vitest';
import { mergeConfig, resolveConfig } from '../src/config.js';
import { addressesOf } from '../src/hosts.js';

afterEach(() => vi.unstubAllEnvs());

function reading(config) {
  const client = new pg.Client(config);
  const { ssl, ...parameters } = client.connectionParameters;
  // Only pg-native reads these.
  for (const key of ['binary', 'keepalives', 'keepalives_idle']) parameters[key] = undefined;
  const tls = ssl && { verifies: ssl.rejectUnauthorized !== false };
  return { ...parameters, password: client.password, tls, binary: client.binary, pipeline: client.pipeline };
}

const oneOf = (words) => fc.constantFrom(...words.split('|'));
const urls = fc
  .tuple(
    oneOf('postgres|postgresql+asyncpg|tcp|PG'),
    oneOf('|u@|u@srv:pw@|u:p@$$w@|u:a:b@|u:a b@|u:100%sure@|u:end%@|u:%23%3F%2F@|u:a,b@|u:pä@|u:p&q=r+s@'),
    oneOf('|db.example|db.example:6543|[::1]:5433|%2Frun%2Fpostgresql|10.0.0.1:'),
    oneOf('|/|/shop|/my%20db|/my db|/a%2Fb|/shop/'),
    fc.uniqueArray(
      oneOf(
        'sslmode=disable|sslmode=no-verify|sslmode=verify-full|sslmode=bogus|sslmode=|sslfactory=x|schema=s|' +
          'sslaccept=accept_invalid_certs|gssencmode=disable|options=-c search_path=a|options=-c%20a%3Db|' +
          'application_name=api#1|application_name=me@host|host=/tmp|port=7000|user=other|password=a+b|dbname=x|' +
          'pipeline=true|pipeline=false|binary=false|statement_timeout=5|sslMode=disable|keepAlive=false|types=1',
      ),
      { maxLength: 3, selector: (parameter) => parameter.split('=')[0] },
    ),
  )
  .map(([scheme, login, host, path, query]) => `${scheme}://${login}${host}${path}?${query.join('&')}`);
const siblings = fc.record(
  { host: oneOf('beside'), port: fc.constant(1), database: oneOf('beside'), ssl: fc.boolean() },
  { requiredKeys: [] },
);

test('whatever pg reads, the drop-in reads the same way', () => {
  vi.stubEnv('PGHOST', 'from-environment');
  const property = fc.property(urls, siblings, (connectionString, beside) => {
    const config = { ...beside, connectionString };
    let stock;
    try {
      stock = reading(config);
    } catch {
      fc.pre(false);
    }
    expect(reading(mergeConfig(config))).toEqual(stock);
  });
  fc.assert(property, { numRuns: 3000 });
});

test.each(['/run/postgresql shop', 'socket:/run/postgresql?db=shop&encoding=latin1', 'shop?host=/tmp'])(
  'reads %s as pg does',
  (connectionString) => {
    expect(reading(mergeConfig({ connectionString }))).toEqual(reading({ connectionString }));
  },
);

test.each([
  'sslMode=require',
  'ssl-mode=VERIFY_IDENTITY',
  'requiressl=1',
  'sslaccept=strict',
  'channel_binding=require',
  'ssl=false&sslmode=require',
  'sslmode=verify-full&sslmode=no-verify',
  'sslrootcert=system',
  'sslrootcert=system&uselibpqcompat=true&sslmode=require',
])('%s gives verified TLS', (query) => {
  expect(reading(mergeConfig({ connectionString: `postgres://h/d?${query}` })).tls).toEqual({
    verifies: true,
  });
});

test('sslrootcert=system verifies whatever the "ssl" option says', () => {
  const config = {
    connectionString: 'postgres://h/d?sslrootcert=system',
    ssl: { rejectUnauthorized: false },
  };
  expect(mergeConfig(config).ssl).toEqual({ rejectUnauthorized: true });
  expect(() => resolveConfig(config)).toThrow(/contradicts/);
});

test.each([
  ['postgres://h/d?ssl=true&sslmode=disable', /both on and off/],
  ['postgres://h/d?sslrootcert=system&sslmode=no-verify', /sslrootcert=system/],
  ['postgres://h/d?sslmode=require&sslcrl=list', /does not support/],
  ['postgres://h/d?gssencmode=require', /does not support/],
  ['postgres://u:12,s3cret/x@h/d', /Percent-encode/],
  ['host=h password=s3cret', /must start with/],
])('the drop-in refuses %s', (connectionString, message) => {
  expect(() => mergeConfig({ connectionString })).toThrow(message);
});

test.each([
  ['own API', resolveConfig],
  ['drop-in', mergeConfig],
])('%s: an absent host, pipeline=false and lists of hosts', (_, read) => {
  vi.stubEnv('PGHOST', 'from-environment');
  const from = (connectionString, beside?) => read({ ...beside, connectionString });
  expect(reading(from('postgres://u@/db'))).toMatchObject({ host: 'from-environment', database: 'db' });
  expect(reading(from('postgres://u@:6543/db'))).toMatchObject({ host: 'from-environment', port: 6543 });
  expect(from('postgres://h/db?pipeline=false', { pipeline: true }).pipeline).toBe(false);
  expect(addressesOf(from('postgres://u:a,b@one:1,[::1],%2Ftmp:3/db'))).toEqual([
    { host: 'one', port: 1 },
    { host: '::1', port: 5432 },
    { host: '/tmp', port: 3 },
  ]);
  expect(addressesOf(from('postgres:///db?host=one,two&port=7'))).toEqual([
    { host: 'one', port: 7 },
    { host: 'two', port: 7 },
  ]);
});
