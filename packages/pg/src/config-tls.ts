// The TLS parameters of a URL. pg drops those that it does not know, even if that leaves the link in plain text.
import { errorField, invalidTarget } from '@pool/core/adapter';
import type { ConnectionOptions } from 'node:tls';
import { parse } from 'pg-connection-string';

export interface UrlTls {
  /** `undefined` if the URL says nothing. */
  ssl: ConnectionOptions | boolean | undefined;
  /** The URL insists on a verified certificate. */
  verifies: boolean;
}

/** From weakest to strongest. `on` asks for TLS and says no more. */
const MODES = ['disable', 'on', 'no-verify', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'];
const SWITCHES = new Set(['sslmode', 'ssl', 'tls', 'usessl', 'requiressl']);
const FILES = new Set(['sslcert', 'sslkey', 'sslrootcert']);
/** Parameters that ask for a protection which pg cannot give. */
const DEMANDS = /^(sslcrl|sslcrldir|sslca|sslidentity|requirepeer)=|^gssencmode=require$/;

const invalid = (problem: string) => invalidTarget('pgDriver', problem);

/** `likePg` takes whatever pg takes, and departs from pg's reading only to give TLS that the text asks for. */
export function tlsFromUrl(query: URLSearchParams, likePg: boolean): UrlTls {
  const modes: string[] = [];
  const forPg = new URLSearchParams();
  const options: Record<string, string | boolean> = {};
  let unsupported: string | undefined;
  let systemRoots = false;
  let strict = false;
  for (const [key, raw] of query) {
    const name = key.trim().toLowerCase().replaceAll(/[-_]/g, '');
    const value = raw.trim();
    const setting = `${name}=${value.toLowerCase()}`;
    if (value === '') continue;
    if (SWITCHES.has(name)) modes.push(...(likePg ? modeLikePg(key, raw) : [strictMode(name, value)]));
    else if (setting === 'sslrootcert=system') systemRoots = true;
    else if (FILES.has(name) || name === 'uselibpqcompat') forPg.set(name, value);
    else if (name === 'sslpassword') options.passphrase = raw;
    else if (name === 'sslminprotocolversion') options.minVersion = value;
    else if (setting === 'sslaccept=strict') strict = true;
    else if (DEMANDS.test(setting)) unsupported = key;
    else if (!likePg && /ssl|tls/.test(name) && name !== 'sslnegotiation') unsupported = key;
  }

  let mode = chooseMode(modes, likePg, query.getAll('sslmode').at(-1) === 'disable');
  if (systemRoots && (mode === 'disable' || mode === 'no-verify'))
    throw invalid(`sslrootcert=system verifies the server, which sslmode=${mode} contradicts.`);
  if (unsupported !== undefined && (mode !== 'disable' || /^(gss|requirepeer)/i.test(unsupported))) {
    throw invalid(
      `pg does not support the URL parameter "${unsupported.slice(0, 40)}". Use the "ssl" option of a config object.`,
    );
  }
  if (mode === 'disable') return { ssl: false, verifies: false };
  if (systemRoots || strict) mode = 'verify-full';
  if (systemRoots) options.rejectUnauthorized = true;
  if (query.get('channel_binding') === 'require' || query.get('sslnegotiation') === 'direct') mode ??= 'on';
  if (mode !== undefined) forPg.set(mode === 'on' ? 'ssl' : 'sslmode', mode === 'on' ? 'true' : mode);

  const ssl = readByPg(forPg);
  const verifies = mode?.startsWith('verify') ?? false;
  if (!ssl || Object.keys(options).length === 0) return { ssl, verifies };
  return { ssl: { ...(ssl !== true && ssl), ...options }, verifies };
}

function spelledMode(value: string): string {
  const word = value.trim().toLowerCase().replace('_', '-');
  return word === 'true' || word === '1' ? 'on' : word === 'false' || word === '0' ? 'disable' : word;
}

function strictMode(name: string, value: string): string {
  const mode = spelledMode(value);
  if (MODES.includes(mode)) return mode;
  throw invalid(`${name} must be one of ${MODES.filter((known) => known !== 'on').join(', ')}.`);
}

function modeLikePg(key: string, value: string): string[] {
  // For pg, a mode that it does not know means a verified link.
  if (key === 'sslmode') return [MODES.includes(value) && value !== 'on' ? value : 'verify-full'];
  const mode = spelledMode(value);
  // pg ignores other spellings, and may do so wherever they allow plain text.
  if (key !== 'ssl' && /^(disabled?|allow|prefer(red)?|no|off)$/.test(mode)) return [];
  return [MODES.includes(mode) ? mode : 'verify-full'];
}

function chooseMode(modes: string[], likePg: boolean, pgSaysOff: boolean): string | undefined {
  const distinct = new Set(modes);
  if (distinct.size > 1 && (likePg ? pgSaysOff : distinct.has('disable')))
    throw invalid('the URL turns TLS both on and off.');
  if (!likePg && distinct.size > (distinct.has('on') ? 2 : 1))
    throw invalid('the URL gives two different TLS modes.');
  return MODES.findLast((mode) => distinct.has(mode));
}

function readByPg(parameters: URLSearchParams): ConnectionOptions | boolean | undefined {
  try {
    return parse(`postgres://host?${parameters.toString()}`).ssl as ConnectionOptions | boolean | undefined;
  } catch (error) {
    const path = errorField(error, 'path');
    throw invalid(path ? `cannot read the TLS file ${path}.` : 'sslmode=verify-ca needs an sslrootcert.');
  }
}
