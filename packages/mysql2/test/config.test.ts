import { inspect } from 'node:util';
import { mysql2Driver } from '@pool/mysql2';
import { expect, test } from 'vitest';
import { resolveConfig } from '../src/config.js';

test.each([
  ['mysql://u:p@h:3307/d', { host: 'h', port: 3307, user: 'u', password: 'p', database: 'd' }],
  [' "MariaDB://u@h/d"\n', { host: 'h', port: 3306, database: 'd' }],
  [
    'mysql2://u%40x:p%2F%3F%23%25@[::1]/d%20b',
    { host: '::1', user: 'u@x', password: 'p/?#%', database: 'd b' },
  ],
  ['mysql://u@%2Frun%2Fm.sock/d', { socketPath: '/run/m.sock' }],
  ['mysql://u:p@/d?socket=/run/m.sock', { socketPath: '/run/m.sock' }],
  ['mysql://u@localhost/d?socket=(/run/m.sock)', { socketPath: '/run/m.sock' }],
  ['mysql://h?password=123&timezone=+02:00', { password: '123', timezone: '+02:00' }],
  ['mysql://h?multipleStatements=False&dateStrings=1', { multipleStatements: false, dateStrings: true }],
])('reads %j', (url, expected) => {
  expect(resolveConfig(url)).toMatchObject(expected);
});

const IDENTITY = { rejectUnauthorized: true, verifyIdentity: true };
const UNVERIFIED = { rejectUnauthorized: false, verifyIdentity: false };
test.each([
  ['ssl=true', IDENTITY],
  ['useSSL=true', IDENTITY],
  ['sslaccept=strict', IDENTITY],
  ['sslmode=verify-full', IDENTITY],
  ['ssl={"rejectUnauthorized":true}', IDENTITY],
  ['ssl=Amazon RDS', IDENTITY],
  ['sslMode=VERIFY_CA', { rejectUnauthorized: true, verifyIdentity: false }],
  ['ssl-mode=REQUIRED', UNVERIFIED],
  ['sslaccept=accept_invalid_certs', UNVERIFIED],
  ['ssl={"rejectUnauthorized":false}', UNVERIFIED],
])('%s turns TLS on', (query, ssl) => {
  expect(resolveConfig(`mysql://h/d?${query}`).ssl).toMatchObject(ssl);
});

test.each(['ssl=false', 'ssl-mode=DISABLED', 'useSSL=false&verifyServerCertificate=false'])(
  '%s turns TLS off',
  (query) => {
    expect(resolveConfig(`mysql://h/d?${query}`).ssl).toBe(false);
  },
);

const base = 'mysql://u:hunter2@h/d';
test.each([
  [undefined, /unset/],
  ['postgres://u:hunter2@h/d', /must start with mysql/],
  [`${base}?connection_limit=5`, /"connection_limit" is not an option/],
  [`${base}?connectionLimit=5`, /createPool/],
  [`${base}?connectTimeout=soon`, /must be a number/],
  [`${base}?multipleStatements=no`, /true or false/],
  [`${base}?database=other`, /twice/],
  [`${base}?ssl-mode=PREFERRED`, /plain text/],
  [`${base}?ssl=false&sslmode=require`, /contradict/],
  [`${base}?sslmode=verify-full&ssl={"rejectUnauthorized":false}`, /contradict/],
  [`${base}?sslidentity=client.p12`, /not supported/],
  [`${base}?ssl={"passphrase":"hunter2"`, /JSON/],
  [`${base}?ssl-ca=missing.pem`, /ENOENT/],
  [{ uri: base, ssl: { servername: 'other' } }, /would ignore/],
  [{ uri: base, timezone: 'Europe/Oslo' }, /timezone/],
  [{ password: () => 'hunter2' }, /give mysql2Driver a function/],
])('refuses %j', (target, message) => {
  let error;
  try {
    mysql2Driver(target);
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toMatchObject({ code: 'POOL_INVALID_OPTION', message: expect.stringMatching(message) });
  expect(inspect(error)).not.toContain('hunter2');
});
