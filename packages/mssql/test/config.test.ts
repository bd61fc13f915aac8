import { inspect } from 'node:util';
import { mssqlDriver } from '@pool/mssql';
import mssql from 'mssql';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { resolveConfig } from '../src/config.js';
import { createLink } from '../src/internals.js';

/** What tedious would be given. Nothing connects. */
const forTedious = (target) => new mssql.ConnectionPool(resolveConfig(target))._config();
const azure = (settings) => forTedious(`Server=db.example;${settings}`).authentication;

describe('forms', () => {
  test.each([
    'mssql://ann:p%40s%3Bs@db.example:1444/shop',
    'SQLSERVER://ann:p%40s%3Bs@db.example:1444?database=shop',
    'sqlserver://db.example:1444;database=shop;user=ann;password={p@s;s}',
    'jdbc:sqlserver://db.example:1444;databaseName=shop;user=ann;password={p@s;s};',
    'Server=tcp:db.example,1444;Initial Catalog=shop;User ID=ann;Password="p@s;s";MultipleActiveResultSets=False;',
    ' Data Source = db.example\\main,1444 ; Database=shop; UID=ann; PWD={p@s;s}',
    { server: 'db.example', port: '1444', database: 'shop', user: 'ann', password: 'p@s;s' },
    { connectionString: 'mssql://ann:old@db.example:1444/shop', password: 'p@s;s', user: undefined },
  ])('%j', (target) => {
    expect(forTedious(target)).toMatchObject({
      server: 'db.example',
      options: { port: 1444, database: 'shop', encrypt: true, trustServerCertificate: false },
      authentication: { type: 'default', options: { userName: 'ann', password: 'p@s;s' } },
    });
  });

  test('IPv6, named instances and domain users', () => {
    expect(forTedious('mssql://a:b@[::1]:1444')).toMatchObject({ server: '::1', options: { port: 1444 } });
    expect(forTedious('mssql://CORP\\ann:b@db\\SQLEXPRESS/shop')).toMatchObject({
      server: 'db',
      options: { instanceName: 'SQLEXPRESS' },
      authentication: { type: 'ntlm', options: { domain: 'CORP', userName: 'ann' } },
    });
  });

  test('a password may hold a semicolon', () => {
    expect(forTedious('mssql://ann:x;a=b@db/shop').authentication.options.password).toBe('x;a=b');
  });

  test("leaves the caller's object alone", () => {
    const given = { server: 'db\\main', options: {} };
    forTedious(given);
    expect(given).toEqual({ server: 'db\\main', options: {} });
  });

  test("warns that tarn's settings do nothing", () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
    mssqlDriver('Server=db;Max Pool Size=3');
    expect(warn.mock.calls).toEqual([[expect.stringContaining('createPool'), expect.anything()]]);
    warn.mockRestore();
  });
});

describe('TLS', () => {
  test.each([
    ['mssql://db?encrypt=strict&hostNameInCertificate=other', { encrypt: 'strict', serverName: 'other' }],
    [
      'Server=db;Encrypt=Mandatory;Trust Server Certificate=Yes',
      { encrypt: true, trustServerCertificate: true },
    ],
    ['Server=db;Encrypt=False ;TrustServerCertificate=no', { encrypt: false, trustServerCertificate: false }],
    [{ server: 'db', encrypt: 'strict' }, { encrypt: 'strict' }],
    [{ server: 'db', options: { trustServerCertificate: 'false' } }, { trustServerCertificate: false }],
    [{ connectionString: 'mssql://db?encrypt=false', encrypt: true }, { encrypt: true }],
  ])('%j', (target, options) => {
    expect(forTedious(target).options).toMatchObject(options);
  });

  test('reads the authority from sslrootcert', () => {
    const { options } = forTedious(`Server=db;sslrootcert=${import.meta.filename}`);
    expect(String(options.cryptoCredentialsDetails.ca)).toContain('reads the authority');
  });
});

describe('Azure', () => {
  test.each([
    ['Authentication=Active Directory Default', 'default', {}],
    ['Authentication="Active Directory Managed Identity";User Id=app', 'msi-vm', { clientId: 'app' }],
    ['authentication=ActiveDirectoryMSI', 'msi-vm', {}],
    [
      'Authentication=Active Directory Service Principal;User Id=app;Password=s;Tenant Id=t',
      'service-principal-secret',
      { clientId: 'app', clientSecret: 's', tenantId: 't' },
    ],
    [
      'Authentication=Active Directory Password;User Id=a@b;Password=s;Client Id=app',
      'password',
      { userName: 'a@b', password: 's', clientId: 'app' },
    ],
    ['Authentication=Active Directory Integrated;Token=abc', 'access-token', { token: 'abc' }],
  ])('%s', (settings, type, options) => {
    expect(azure(settings)).toMatchObject({ type: `azure-active-directory-${type}`, options });
  });

  test('a credential object passes through', async () => {
    const credential = { getToken: vi.fn() };
    const authentication = { type: 'token-credential', options: { credential } };
    const create = vi
      .spyOn(mssql.ConnectionPool.prototype, '_poolCreate')
      .mockRejectedValue(new Error('stop'));
    onTestFinished(() => create.mockRestore());
    const config = resolveConfig({ connectionString: 'mssql://db.example/shop', authentication });
    await expect(createLink(config)).rejects.toThrow('stop');
    expect(create.mock.contexts[0]._config().authentication.options.credential).toBe(credential);
  });
});

describe('refusals name the cause and not the secret', () => {
  test.each([
    [undefined, /unset/],
    [{ connectionString: undefined }, /no server/],
    [{ host: 'db', password: 'hunter2' }, /no server/],
    ['postgres://a:hunter2@db', /must start with mssql/],
    ['mssql://a:hunter2#x@db/shop', /Percent-encode/],
    ['mssql://a:hunter2@db/shop?database=other', /two different values/],
    ['mssql://a:hunter2@db/shop;encrypt=true', /mixes two styles/],
    ['mssql://ann:12;hunter2=b@db/shop', /unknown setting/],
    ['Server=db;Password=a;hunter2=b', /unknown setting/],
    ['Server=db;Password={hunter2', /braces/],
    ['Server=db,port;Password=hunter2', /port must be/],
    ['Server=np:db;Password=hunter2', /Named Pipes/],
    ['Server=db;Password=hunter2;TrustServerCertificate=flase', /trustServerCertificate must be/],
    ['Server=db;Password=hunter2;Encrypt=required', /encrypt/],
    ['mssql://a:hunter2@db?sslmode=require', /"sslmode" is not supported/],
    ['mssql://a:hunter2@db?sslrootcert=/no/such/file', /ENOENT/],
    [{ server: 'db', password: 'hunter2', ssl: { ca: 'x' } }, /ignore `ssl`/],
    ['Server=db;Password=hunter2;Authentication=Active Directory Interactive', /Authentication is not/],
    ['Server=db;UID=a;PWD=hunter2;Authentication=Active Directory Service Principal', /needs tenantId/],
    ['Server=db;Token=hunter2', /no authentication type/],
    ['Server=db;Integrated Security=SSPI', /Windows login/],
  ])('%j', (target, cause) => {
    let error;
    try {
      mssqlDriver(target);
    } catch (thrown) {
      error = thrown;
    }
    expect(error).toMatchObject({ code: 'POOL_INVALID_OPTION', message: expect.stringMatching(cause) });
    expect(inspect(error)).not.toContain('hunter2');
  });
});

test.each([
  ['Server=db:1434', { server: 'db', port: 1434 }],
  ['Server=tcp:db:1434', { server: 'db', port: 1434 }],
  ['Server=[::1],1434', { server: '::1', port: 1434 }],
  ['Server=fe80::1', { server: 'fe80::1' }],
])('reads the address in %s', (text, address) => {
  expect(resolveConfig(text)).toMatchObject(address);
});

test.each([
  ['Server=db;Database:shop', /Server=host;Database=name/],
  ['Server=db;User Id=ann;Password=abc;def', /braces/],
  ['Server=db,14x33', /port must be/],
  ['Server=(localdb)\\MSSQLLocalDB', /LocalDB/],
])('refuses %s instead of reading a part of it', (text, message) => {
  expect(() => resolveConfig(text)).toThrow(message);
});
