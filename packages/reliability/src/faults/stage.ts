import { startFaultProxy, type FaultProxy } from '@pool/conformance';
import { adminQuery } from '@pool/testbed';
import { addressOf, DATABASES, runAll, urlWith, type Database, type Server } from '../databases.js';
import type { Contestant, Row, Settings, Subject } from './contestants.js';

export const SCHEMA = [
  'create table counter (id int primary key, n int)',
  'insert into counter values (1, 0)',
  'create table notes (n int)',
];

export interface Fault {
  readonly title: string;
  /** What is done and what must follow, as the docs give it. */
  readonly criterion: string;
  /** The fault cannot be staged on a database that lacks this. */
  readonly needs?: 'limitLogin' | 'startSuccessor' | 'startReplicaSet';
  /** It disturbs the whole server, so the cell starts one of its own. */
  readonly ownServer?: true;
  /** Rejects if the pool misses the criterion. */
  run(stage: Stage): Promise<void>;
}

/** The fault could not be set up, which says nothing about the pool. */
export class StagingError extends Error {}

export function staging<T>(step: Promise<T>): Promise<T> {
  return step.catch((cause: unknown) => {
    throw new StagingError(String(cause), { cause });
  });
}

export interface Stage {
  readonly contestant: Contestant;
  readonly database: Database;
  readonly server: Server;
  readonly login: string;
  /** The cell's login, without the proxy. */
  readonly url: string;
  readonly proxy: FaultProxy;
  /** Opens the contestant: of 10 connections and through the proxy, unless told otherwise. */
  readonly open: (settings?: Partial<Settings>, url?: string) => Promise<Subject>;
  /** Runs a statement outside the pool, and gives its column `n`. */
  readonly outside: (text: string) => Promise<number[]>;
}

export const numbersIn = (rows: Row[]) => rows.map((row) => Number(row.n));

/** The end of the process clears it all away. */
export async function setStage(contestant: Contestant, fault: Fault, sharedUrl: string): Promise<Stage> {
  const database = DATABASES[contestant.database];
  const refuse = () => Promise.reject(new StagingError('The server is shared with other cells.'));
  const server = fault.ownServer
    ? await database.start()
    : { url: sharedUrl, halt: refuse, start: refuse, stop: refuse };
  const login = `cell${process.pid}x${Date.now() % 1e6}`;
  const url = await database.createLogin(server.url, login);
  await runAll(url, SCHEMA);
  const proxy = await startFaultProxy(addressOf(url));
  return {
    contestant,
    database,
    server,
    login,
    url,
    proxy,
    open: (settings, target = urlWith(url, { port: String(proxy.port) })) =>
      staging(contestant.open(target, { max: 10, ...settings })),
    outside: async (text) => numbersIn(await staging(adminQuery(url, text))),
  };
}
