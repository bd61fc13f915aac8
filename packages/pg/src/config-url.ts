import { cleanUrl, ENCODING_ADVICE, invalidTarget } from '@pool/core/adapter';
import { parse } from 'pg-connection-string';
import { tlsFromUrl, type UrlTls } from './config-tls.js';

export interface UrlSettings extends UrlTls {
  /** Options of pg's Client. What the URL leaves out of the address and the login is empty. */
  options: Record<string, string | number | false>;
}

const SCHEMES = ['postgres', 'postgresql', 'pg', 'pgsql', 'psql', 'postgis'];
const ALWAYS_SET = ['host', 'port', 'user', 'password', 'database'];
/** What pg takes from a URL, and then what only libpq does. Any other parameter is some other tool's. */
const PARAMETERS = [
  ...['options', 'client_encoding', 'replication', 'application_name', 'fallback_application_name'],
  ...['statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'query_timeout'],
  ...['sslnegotiation', 'connect_timeout', 'target_session_attrs', 'load_balance_hosts'],
  ...['channel_binding', 'require_auth'],
];

const invalid = (problem: string) => invalidTarget('pgDriver', `the database URL ${problem}`);

/** `likePg` reads any text as pg does. Without it, a URL that could be read in two ways is refused. */
export function readUrl(given: string, likePg: boolean): UrlSettings {
  // pg's two forms for a Unix socket: "/directory database" and "socket:/directory?db=database".
  const isSocket = /^(\/|socket:)/.test(given);
  const { text, hosts } = isSocket ? { text: given } : takeHosts(given);
  const url = likePg || isSocket ? undefined : cleanUrl('pgDriver', text, SCHEMES);
  if (url) url.search = url.searchParams.toString();
  const query = new URLSearchParams(given.startsWith('/') ? '' : /^[^#?]*\?([^#]*)/.exec(text)?.[1]);
  const parsed = parseByPg(url?.href ?? text);

  const options: UrlSettings['options'] = {};
  for (const key of ALWAYS_SET) options[key] = parsed[key] ?? '';
  for (const key of PARAMETERS) if (parsed[key] !== undefined) options[key] = parsed[key] ?? '';
  if (parsed.pipeline === 'false') options.pipeline = false;
  if (url) options.database = query.get('dbname') ?? decodeURIComponent(url.pathname.slice(1));
  if (hosts && !query.get('host')) options.host = hosts.names;

  const port = parsed.port || (hosts?.ports ?? '');
  if (port.includes(',')) Object.assign(options, { port: '', ports: port });
  else if (port !== '') options.port = Number.parseInt(port, 10);
  if (Number.isNaN(options.port)) throw invalid('has an invalid port.');
  return { options, ...tlsFromUrl(query, likePg) };
}

/** Takes out what a URL parser cannot read: a list of hosts, or a login that no host follows. */
function takeHosts(text: string): { text: string; hosts?: { names: string; ports: string } } {
  const [, start, list = '', rest = ''] = /^([^/?#]*\/\/(?:[^/?#]*@)?)([^/?#]*)(.*)$/s.exec(text) ?? [];
  if (start === undefined || !/^(:\d+)?$|,/.test(list)) return { text };
  if (list !== '' && /^[^?]*@/.test(rest)) throw invalid(`is ambiguous. ${ENCODING_ADVICE}`);
  const hosts = list.split(',').map((entry) => {
    const [, bracketed, name, port = ''] =
      /^(?:\[(.*)\]|((?:[^:%]|%[\da-f]{2})*))(?::(\d*))?$/i.exec(entry) ?? [];
    if ((bracketed ?? name) === undefined) throw invalid(`has no valid host and port. ${ENCODING_ADVICE}`);
    return { name: bracketed ?? decodeURIComponent(name ?? ''), port };
  });
  const names = hosts.map(({ name }) => name).join();
  const ports = hosts.some(({ port }) => port) ? hosts.map(({ port }) => port).join() : '';
  return { text: `${start}localhost${rest}`, hosts: { names, ports } };
}

function parseByPg(text: string): Record<string, string | null | undefined> {
  let parsed;
  try {
    // Renamed, they name no file for pg to read. `tlsFromUrl` gets them from the text.
    parsed = parse(
      text.replace(/\?.*/s, (query) => query.replaceAll(/([?&])(?=ssl(mode|cert|key|rootcert)=)/g, '$1_')),
    );
  } catch {
    throw invalid(`has no valid host and port. ${ENCODING_ADVICE}`);
  }
  // pg's stand-in for the host of a text that is no URL at all.
  if (parsed.host === 'base' && !/\/\/|host=base/.test(text)) throw invalid('must start with postgres://.');
  return parsed as Record<string, string | null | undefined>;
}
