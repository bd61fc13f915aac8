import { cleanUrl } from '@pool/core/adapter';
import { parse } from '@tediousjs/connection-string';
import { canonical, invalid } from './setting-values.js';

/** Settings by their canonical names. None is empty. */
export type Settings = Map<string, string>;

const ALIASES = new Map(
  Object.entries({
    server: ['datasource', 'address', 'addr', 'networkaddress', 'host'],
    port: ['portnumber'],
    instancename: ['instance'],
    database: ['initialcatalog', 'databasename'],
    user: ['userid', 'uid', 'username'],
    password: ['pwd'],
    applicationname: ['app', 'appname'],
    connectiontimeout: ['connecttimeout', 'timeout', 'logintimeout'],
    currentlanguage: ['language'],
    workstationid: ['wsid'],
    integratedsecurity: ['trustedconnection'],
    authentication: ['fedauth'],
    token: ['accesstoken'],
    sslrootcert: ['trustservercertificateca'],
  }).flatMap(([name, aliases]) => aliases.map((alias) => [alias, name] as const)),
);

const LAST_KEY = 'end of the string';

/** Reads a URL, a JDBC or Prisma URL with `;` between its settings, or an ADO string. */
export function readSettings(text: string): Settings {
  const bare = text.trim().replace(/^jdbc:/i, '');
  const [, address, rest] = /^(?:sqlserver|mssql):\/\/([^;/?@]*);(\s*[\w ]+=.*|)$/is.exec(bare) ?? [];
  let pairs: (readonly [string, string])[];
  // With a user in front, what looks like a port is the start of a password.
  if (address !== undefined && !/:(?!\d+$)[^\]]*$/.test(address))
    pairs = [...(address ? urlPairs(`mssql://${address}`) : []), ...adoPairs(rest ?? '')];
  else pairs = /^[^=]*:\/\//.test(bare) ? urlPairs(bare) : adoPairs(bare);

  const settings: Settings = new Map();
  for (const [key, value] of pairs) {
    const name = ALIASES.get(canonical(key)) ?? canonical(key);
    if (value === '') continue;
    if ((settings.get(name) ?? value) !== value)
      throw invalid('the connection string is ambiguous: it gives one setting two different values.');
    settings.set(name, value);
  }
  return settings;
}

function urlPairs(text: string): (readonly [string, string])[] {
  // People type DOMAIN\user and host\instance, and a URL has no room for a bare backslash.
  const url = cleanUrl('mssql', text.replaceAll('\\', '%5C'), ['mssql', 'sqlserver']);
  if (url.pathname.includes(';'))
    throw invalid('the database URL mixes two styles. After a path, settings go in ?name=value&name=value.');
  const parts = {
    server: url.hostname.replace(/^\[(.*)\]$/, '$1'),
    port: url.port,
    user: url.username,
    password: url.password,
    database: url.pathname.replace(/^\/|\/$/g, ''),
  };
  return [
    ...Object.entries(parts).map(([name, part]) => [name, decodeURIComponent(part)] as const),
    ...url.searchParams,
  ];
}

function adoPairs(text: string): [string, string][] {
  try {
    // The parser drops a last setting that has no `=`. With one more behind it, it runs into that instead.
    const pairs = [...parse(`${text};${LAST_KEY}=1`)];
    if (pairs.pop()?.[0] === LAST_KEY) return pairs;
  } catch {
    // Its message may quote the password.
  }
  throw invalid(
    'expected an mssql:// URL or a connection string such as Server=host;Database=name. ' +
      'Put a value that holds a semicolon or a quote in {braces}.',
  );
}
