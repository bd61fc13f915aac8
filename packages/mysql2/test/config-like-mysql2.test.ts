// The drop-in's reading of a URL, held against mysql2's own.
import { inspect } from 'node:util';
import fc from 'fast-check';
import mysql from 'mysql2';
import { expect, onTestFinished, test, vi } from 'vitest';
import { toSettings, withUrl } from '../src/config.js';

const ours = (given) => toSettings({ keepAliveInitialDelay: undefined, ...withUrl(given) });
const oneOf = (words) => fc.constantFrom(...words.split('|'));
const urls = fc
  .tuple(
    oneOf('mysql|mysql+pymysql|tidb|MariaDB'),
    oneOf('|u@|u@srv:pw@|u:p@$$w@|u:a:b@|u:a b@|u:%23%3F%2F@|u:a,b@|u:pä@|u:p&q=r+s@'),
    oneOf('db.example|db.example:3307|[::1]:3307'),
    oneOf('|/|/shop|/my%20db|/shop/'),
    fc.uniqueArray(
      oneOf(
        'ssl=false|ssl={"rejectUnauthorized":false}|ssl={}|ssl=Amazon RDS|useSSL=false|ssl-mode=PREFERRED|' +
          'sslmode=DISABLED|verifyServerCertificate=false|enabledTLSProtocols=TLSv1.2|connection_limit=5|' +
          'database=other|password=123|timezone=+02:00|charset=latin1|dateStrings=["DATE"]|socketPath=/tmp/s|' +
          'multipleStatements=true|connectTimeout=soon|flags=-FOUND_ROWS|a=1#b',
      ),
      { maxLength: 3, selector: (parameter) => parameter.split('=')[0] },
    ),
  )
  .map(([scheme, login, host, path, query]) => `${scheme}://${login}${host}${path}?${query.join('&')}`);
const siblings = fc.record(
  {
    host: oneOf('beside|'),
    port: fc.constant(1),
    database: oneOf('beside|'),
    ssl: fc.constant({ ca: 'pem' }),
  },
  { requiredKeys: [] },
);

test('whatever mysql2 reads, the drop-in reads the same way', () => {
  // mysql2 complains there of the parameters that it does not know.
  const complaints = vi.spyOn(console, 'error').mockImplementation(() => undefined);
  onTestFinished(() => complaints.mockRestore());
  const property = fc.property(urls, fc.option(siblings), (uri, beside) => {
    const given = () => (beside ? { ...structuredClone(beside), uri } : uri);
    expect(ours(given())).toEqual(new mysql.ConnectionConfig(given()));
  });
  fc.assert(property, { numRuns: 2000 });
});

test.each([
  ['ssl=true', undefined, { rejectUnauthorized: true, verifyIdentity: true }],
  ['ssl-mode=REQUIRED', undefined, { rejectUnauthorized: false }],
  ['useSSL=true&verifyServerCertificate=false', undefined, { rejectUnauthorized: false }],
  ['ssl-mode=REQUIRED&ssl={}', undefined, { rejectUnauthorized: true }],
  ['ssl=true', { rejectUnauthorized: false }, { rejectUnauthorized: false }],
  ['sslaccept=strict', { rejectUnauthorized: false }, { rejectUnauthorized: true, verifyIdentity: true }],
  ['ssl-mode=VERIFY_CA', { ca: 'pem' }, { ca: 'pem', rejectUnauthorized: true }],
])('%s beside %j gives the TLS that it asks for', (query, ssl, expected) => {
  expect(ours({ uri: `mysql://h/d?${query}`, ssl }).ssl).toMatchObject(expected);
});

test.each([
  ['mysql://u:hunter2@h/d?sslidentity=client.p12', /not supported/],
  ['mysql://u:hunter2@h/d?ssl-mode=REQUIRD', /not supported/],
  ['mysql://u:hunter2@h/d?useSSL=false&ssl-mode=REQUIRED', /contradict/],
  ['mysql://u:hunter2/x@h/d', /Percent-encode/],
])('refuses %s without quoting it', async (url, message) => {
  const error = await (async () => ours(url))().catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(inspect(error)).not.toContain('hunter2');
});
