import { createCluster, createPool } from '@pool/core';
import { addressOf, DATABASES, type DatabaseName } from '../databases.js';

export type Row = Record<string, unknown>;

export interface Borrowed {
  query(text: string): Promise<Row[]>;
  release(): unknown;
}

/** A pool, as far as the scenarios use it. */
export interface Subject {
  query(text: string): Promise<Row[]>;
  acquire(): Promise<Borrowed>;
}

/** All that a scenario may set. Each contestant gets its nearest equivalent, and its defaults otherwise. */
export interface Settings {
  max: number;
  acquireTimeoutMs?: number;
  queryTimeoutMs?: number;
  /** Leaves out the `error` listeners that some pools ask their users to add. */
  noListeners?: boolean;
  /** Further options in the pool's own terms. */
  own?: object;
}

export interface Contestant {
  readonly label: string;
  readonly database: DatabaseName;
  readonly ours?: true;
  /** Faults that cannot be staged on it. */
  readonly without?: readonly string[];
  open(url: string, settings: Settings): Promise<Subject>;
  /** Only for a pool that promises fresh reads from replicas. */
  readonly openCluster?: (
    primary: string,
    replicas: string[],
  ) => Promise<Record<'write' | 'read', Subject['query']>>;
}

const ignore = () => undefined;
const rowsIn = (result: unknown) => (Array.isArray(result) ? (result as Row[]) : []);
const seconds = (ms: number | undefined) => ms && ms / 1000;

/** Some pools take an option that is present but undefined for a value. */
function given<T extends object>(options: T): T {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as T;
}

function loginOf(url: string) {
  const { username: user, password, pathname } = new URL(url);
  return { ...addressOf(url), user, password, database: pathname.slice(1) };
}

/** For pools whose connections are queried as the pool itself is. */
function subjectOf<Pool, Connection extends { release(): unknown }>(
  pool: Pool,
  acquire: () => Promise<Connection>,
  query: (target: Pool | Connection, text: string) => Promise<unknown>,
): Subject {
  return {
    query: async (text) => rowsIn(await query(pool, text)),
    async acquire() {
      const connection = await acquire();
      return {
        query: async (text) => rowsIn(await query(connection, text)),
        // Bound now, as a user's own reference would be: pg replaces it with each borrow.
        release: connection.release.bind(connection),
      };
    },
  };
}

function ours(database: DatabaseName, adapter: string): Contestant {
  const open = async (url: string, options = {}) =>
    createPool(await DATABASES[database].driver(url), options);
  return {
    label: `@pool/${adapter}`,
    database,
    ours: true,
    async open(url, { max, acquireTimeoutMs, queryTimeoutMs: timeoutMs }) {
      const pool = await open(url, given({ max, acquireTimeoutMs }));
      return subjectOf(
        pool,
        () => pool.acquire(),
        async (target, text) => (await target.query(text, [], given({ timeoutMs }))).rows,
      );
    },
    async openCluster(primary, replicas) {
      const cluster = createCluster({
        primary: await open(primary),
        replicas: await Promise.all(replicas.map((url) => open(url))),
      });
      return {
        write: async (text) => (await cluster.query(text)).rows,
        read: async (text) => (await cluster.replica.query(text)).rows,
      };
    },
  };
}

const PEERS = {
  pg: {
    label: 'pg.Pool',
    database: 'postgres',
    async open(url, { max, acquireTimeoutMs, queryTimeoutMs, noListeners, own }) {
      const { default: pg } = await import('pg');
      const pool = new pg.Pool(
        given({
          ...loginOf(url),
          max,
          ...own,
          connectionTimeoutMillis: acquireTimeoutMs,
          query_timeout: queryTimeoutMs,
          statement_timeout: queryTimeoutMs,
        }),
      );
      if (!noListeners) pool.on('error', ignore).on('connect', (client) => client.on('error', ignore));
      return subjectOf(
        pool,
        () => pool.connect(),
        async (target, text) => (await target.query<Row>(text)).rows,
      );
    },
  },
  knex: {
    label: 'Knex',
    database: 'postgres',
    async open(url, { max, acquireTimeoutMs, queryTimeoutMs }) {
      const { default: createKnex } = await import('knex');
      const knex = createKnex(
        given({
          client: 'pg',
          connection: given({
            ...loginOf(url),
            query_timeout: queryTimeoutMs,
            statement_timeout: queryTimeoutMs,
          }),
          pool: { min: Math.min(2, max), max },
          acquireConnectionTimeout: acquireTimeoutMs,
        }),
      );
      const client = knex.client as {
        acquireConnection(): Promise<unknown>;
        releaseConnection(connection: unknown): Promise<void>;
      };
      return {
        query: async (text) => (await knex.raw<{ rows: Row[] }>(text)).rows,
        async acquire() {
          const connection = await client.acquireConnection();
          return {
            query: async (text) => (await knex.raw<{ rows: Row[] }>(text).connection(connection)).rows,
            release: () => client.releaseConnection(connection),
          };
        },
      };
    },
  },
  'postgres.js': {
    label: 'postgres.js',
    database: 'postgres',
    async open(url, { max, acquireTimeoutMs, queryTimeoutMs }) {
      const { default: postgres } = await import('postgres');
      const sql = postgres(
        given({
          ...loginOf(url),
          max,
          queue_timeout: seconds(acquireTimeoutMs),
          connect_timeout: seconds(acquireTimeoutMs),
          query_timeout: seconds(queryTimeoutMs),
        }),
      );
      return subjectOf(
        sql,
        () => sql.reserve(),
        (target, text) => target.unsafe(text),
      );
    },
  },
  mysql2: {
    label: 'mysql2',
    database: 'mysql',
    async open(url, { max, acquireTimeoutMs, queryTimeoutMs: timeout, own }) {
      const mysql = await import('mysql2/promise');
      const pool = mysql.createPool(
        given({ uri: url, connectionLimit: max, connectTimeout: acquireTimeoutMs, ...own }),
      );
      return subjectOf(
        pool,
        () => pool.getConnection(),
        async (target, sql) => (await target.query(given({ sql, timeout })))[0],
      );
    },
  },
  mariadb: {
    label: 'mariadb',
    database: 'mariadb',
    async open(url, { max, acquireTimeoutMs, queryTimeoutMs, own }) {
      const mariadb = await import('mariadb');
      const pool = mariadb.createPool(
        given({
          ...loginOf(url),
          connectionLimit: max,
          acquireTimeout: acquireTimeoutMs,
          queryTimeout: queryTimeoutMs,
          socketTimeout: queryTimeoutMs,
          ...own,
        }),
      );
      return subjectOf(
        pool,
        () => pool.getConnection(),
        (target, text) => target.query(text),
      );
    },
  },
} satisfies Record<string, Contestant>;

/** A peer with its own option for giving each borrower a clean session. */
function resetting(peer: Contestant, option: string, value: unknown): Contestant {
  return {
    ...peer,
    label: `${peer.label} with \`${option}: ${String(value)}\``,
    open: (url, settings) => peer.open(url, { ...settings, own: { [option]: value } }),
  };
}

export const CONTESTANTS: Record<string, Contestant> = {
  'pool-pg': ours('postgres', 'pg'),
  'pool-mysql': ours('mysql', 'mysql2'),
  'pool-mariadb': ours('mariadb', 'mysql2'),
  'pool-mssql': ours('mssql', 'mssql'),
  pg: PEERS.pg,
  'pg-reset': { ...resetting(PEERS.pg, 'maxUses', 1), without: ['killed-idle', 'lost-reply'] },
  knex: PEERS.knex,
  'postgres.js': PEERS['postgres.js'],
  mysql2: PEERS.mysql2,
  'mysql2-reset': resetting(PEERS.mysql2, 'resetOnRelease', true),
  mariadb: PEERS.mariadb,
  'mariadb-reset': resetting(PEERS.mariadb, 'resetAfterUse', true),
};
