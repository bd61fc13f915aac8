import { pgDriver } from '@pool/pg';
import { adminQuery, startPostgres } from '@pool/testbed';
import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { open, value, withParameters } from './setup.js';

const PASSWORD = 'p@ss/w:rd#?% é';
const login = `odd:${encodeURIComponent(PASSWORD)}`;
const usesTls = (pool) => value(pool, 'select ssl from pg_stat_ssl where pid = pg_backend_pid()');
let server;
beforeAll(async () => {
  server = await startPostgres({ tls: true, ipv6: true });
  await adminQuery(server.url, `create role odd login password '${PASSWORD}'`);
  await adminQuery(server.url, 'create database "my db"');
});
afterAll(() => server.stop());

describe('URLs as people type them', () => {
  it.each([
    ['postgres://', ({ port }) => `postgres://${login}@127.0.0.1:${port}/my%20db`],
    ['postgresql:// in capitals', ({ port }) => `PostgreSQL://${login}@localhost:${port}/my db`],
    ['white space and quotes', ({ port }) => ` "postgres://${login}@127.0.0.1:${port}/my%20db"\r\n`],
    ['IPv6', ({ port }) => `postgres://${login}@[::1]:${port}/my%20db`],
    [
      'a socket as a parameter',
      (s) => `postgres://${login}@/my%20db?host=${s.socketDirectory}&port=${s.port}`,
    ],
    [
      'a socket as the host',
      (s) => `postgres://${login}@${encodeURIComponent(s.socketDirectory)}:${s.port}/my%20db`,
    ],
    ['ssl=false', ({ port }) => `postgres://${login}@127.0.0.1:${port}/my%20db?ssl=false`],
  ])('%s', async (_, url) => {
    expect(await value(open(url(server)), "select current_user || '/' || current_database()")).toBe(
      'odd/my db',
    );
  });

  it.each([
    [undefined, /unset or empty/],
    ['  ', /unset or empty/],
    [{ connectionString: undefined }, /unset or empty/],
    ['mysql://u:s3cret@localhost/db', /must start with postgres/],
    ['postgres://u:s3cret#x@localhost/db', /Percent-encode/],
    ['postgres://u:12/s3cret@localhost/db', /Percent-encode/],
    ['postgres://u:s3cret%zz@localhost/db', /Percent-encode/],
    ['postgres://u:s3cret@localhost/db?sslmode=yes', /sslmode must be/],
    ['postgres://u:s3cret@localhost/db?ssl=true&sslmode=disable', /both on and off/],
    ['postgres://u:s3cret@localhost/db?sslcrl=list', /does not support/],
    ['postgres://u:s3cret@localhost/db?sslrootcert=/no/such/file', /cannot read the TLS file/],
    [{ connectionString: 'postgres://u:s3cret@localhost/db?sslmode=disable', ssl: true }, /contradicts/],
    [{ host: 'localhost', max: 5 }, /createPool/],
  ])('refuses %j at once, without the secret', (target, message) => {
    let error;
    try {
      pgDriver(target);
    } catch (thrown) {
      error = thrown;
    }
    expect(error).toMatchObject({ code: 'POOL_INVALID_OPTION', message: expect.stringMatching(message) });
    expect(inspect(error)).not.toContain('s3cret');
  });

  it('keeps a password function beside a URL, and asks it again after a refusal', async () => {
    const passwords = ['stale', PASSWORD];
    const connectionString = `postgres://odd@127.0.0.1:${server.port}/postgres`;
    expect(
      await value(open({ connectionString, password: async () => passwords.shift() }), 'select current_user'),
    ).toBe('odd');
  });
});

describe('TLS', () => {
  it.each([
    { sslmode: 'verify-full' },
    { sslMode: 'VERIFY_FULL' },
    { ssl: 'true' },
    { channel_binding: 'require' },
  ])('is on with %o', async (parameters) => {
    expect(
      await usesTls(open(withParameters(server.url, { ...parameters, sslrootcert: server.caFile }))),
    ).toBe(true);
  });

  it('keeps the CA of the "ssl" option when the URL has an sslmode', async () => {
    const connectionString = withParameters(server.url, { sslmode: 'verify-full' });
    expect(await usesTls(open({ connectionString, ssl: { ca: readFileSync(server.caFile) } }))).toBe(true);
  });

  it.each([() => ({ sslmode: 'verify-full', sslrootcert: server.otherCaFile }), () => ({ ssl: 'true' })])(
    'refuses a certificate that it cannot verify, at once (%#)',
    async (parameters) => {
      await expect(open(withParameters(server.url, parameters())).query('select 1')).rejects.toMatchObject({
        code: 'POOL_CONNECT_FAILED',
        message: expect.stringMatching(/certificate/),
      });
    },
  );

  it.each([
    ['TLS', () => withParameters(server.url, { sslmode: 'verify-full', sslrootcert: server.caFile })],
    ['a Unix socket', () => withParameters(server.url, { host: server.socketDirectory })],
  ])('cancels a statement over %s', async (_, url) => {
    const pool = open(url(), { max: 1 });
    const pid = await value(pool, 'select pg_backend_pid()');
    await expect(pool.query('select pg_sleep(60)', [], { timeoutMs: 100 })).rejects.toMatchObject({
      code: 'POOL_QUERY_TIMEOUT',
    });
    expect(await value(pool, 'select pg_backend_pid()')).toBe(pid);
  });
});
