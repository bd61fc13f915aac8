// libpq's lists of hosts, and `target_session_attrs`, which chooses among them.
import { invalidTarget } from '@pool/core/adapter';
import type { Client } from 'pg';

export interface Address {
  host?: string;
  port?: number;
}

export interface HostOptions extends Address {
  /** The ports of a list of hosts, with commas between them. */
  ports?: string;
  /** Seconds that one host of several may take before the next is tried. */
  connect_timeout?: string | number;
  target_session_attrs?: string;
  load_balance_hosts?: string;
}

interface Role {
  question: string;
  answer: string;
  /** Any server will do if none has the role. */
  optional?: boolean;
}

const READ_ONLY = 'show transaction_read_only';
const STANDBY = 'select pg_catalog.pg_is_in_recovery()::text';
const ROLES = new Map<string, Role | undefined>([
  ['any', undefined],
  ['read-write', { question: READ_ONLY, answer: 'off' }],
  ['read-only', { question: READ_ONLY, answer: 'on' }],
  ['primary', { question: STANDBY, answer: 'false' }],
  ['standby', { question: STANDBY, answer: 'true' }],
  ['prefer-standby', { question: STANDBY, answer: 'true', optional: true }],
]);

const invalid = (problem: string) => invalidTarget('pgDriver', problem);

/** The servers to try, in order. With one host, the address is empty and pg reads the config as it is. */
export function addressesOf(config: HostOptions): Address[] {
  const list = config.host || process.env.PGHOST || '';
  // A comma may be part of a socket's folder.
  const hosts = list.startsWith('/') ? list.split(/,(?=\/)/) : list.split(',');
  if (hosts.length === 1 && config.ports === undefined) return [{}];
  const ports = String(config.ports ?? (config.port || process.env.PGPORT || '')).split(',');
  if (ports.length !== 1 && ports.length !== hosts.length)
    throw invalid(`there are ${hosts.length} hosts but ${ports.length} ports.`);
  const addresses = hosts.map((host, at) => {
    const port = (ports[at] ?? ports[0] ?? '').trim();
    if (!/^\d*$/.test(port) || Number(port) > 65535) throw invalid('a port in the list of hosts is invalid.');
    return { host: host.trim() || 'localhost', port: Number(port) || 5432 };
  });
  if ((config.load_balance_hosts ?? process.env.PGLOADBALANCEHOSTS) !== 'random') return addresses;
  return addresses
    .map((address) => ({ address, rank: Math.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ address }) => address);
}

export function wantedRole(config: HostOptions): (Role & { name: string }) | undefined {
  const given = config.target_session_attrs || process.env.PGTARGETSESSIONATTRS || 'any';
  const name = given.trim().toLowerCase().replace('_', '-');
  if (!ROLES.has(name)) throw invalid(`target_session_attrs must be one of ${[...ROLES.keys()].join(', ')}.`);
  const role = ROLES.get(name);
  return role && { ...role, name };
}

export async function hasRole(client: Client, { question, answer }: Role): Promise<boolean> {
  const types = { getTypeParser: () => String };
  const { rows } = await client.query<[string]>({ text: question, rowMode: 'array', types });
  return rows[0]?.[0] === answer;
}

const SILENCE_COUNTS_MS = 30_000;
const silent = new Map<string, NodeJS.Timeout>();

export const nameOf = ({ host, port }: Address): string => `${String(host)}:${String(port)}`;

/** For a while, other hosts are tried first. Otherwise each new connection would wait for this one again. */
export function noteSilence(address: Address): void {
  const name = nameOf(address);
  clearTimeout(silent.get(name));
  silent.set(name, setTimeout(() => silent.delete(name), SILENCE_COUNTS_MS).unref());
}

export function silentLast(addresses: Address[]): Address[] {
  return addresses.toSorted((a, b) => Number(silent.has(nameOf(a))) - Number(silent.has(nameOf(b))));
}
