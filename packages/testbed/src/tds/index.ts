import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { serve } from './requests.js';
import { Instance, type Faults } from './session.js';
import { createIdentity, encrypt } from './tls.js';

export interface TdsServerOptions {
  /** A free port by default. */
  port?: number;
  /** The password of `sa`; random by default. */
  password?: string;
  /** The database that exists beside `master` and `tempdb`, and that `url` names. */
  database?: string;
  /** Whether a reset that ends a transaction tells the client so. Clients must cope with both. Default true. */
  resetSendsRollback?: boolean;
  /** False imitates Babelfish, which does not report transactions begun or ended in SQL text. Default true. */
  reportsTextTransactions?: boolean;
  /** Require TLS, with a certificate for localhost. Without it the server has no TLS. */
  tls?: boolean;
  /** With `tls`, the name in the certificate in place of localhost. */
  certificateName?: string;
}

export interface TdsServer {
  readonly url: string;
  readonly host: string;
  readonly port: number;
  /** With `tls`, the PEM certificate of the authority that signed the server's. */
  readonly ca: string | undefined;
  /** Batches, procedure calls, transaction requests and bulk loads received so far: one per round trip. */
  requestCount(): number;
  /** Different pairs of a text and its parameters' types so far. SQL Server caches a plan for each. */
  planCount(): number;
  /** Assign to these at any time. */
  readonly faults: Faults;
  /** The sessions that are open stay open, and answer every request with this error, as Azure's can. */
  breakSessions(errorNumber: number): void;
  /** Drops every session and stops listening. Committed data and the port are kept for `start`. */
  halt(): Promise<void>;
  start(): Promise<void>;
  restart(): Promise<void>;
  stop(): Promise<void>;
}

/** Starts an in-memory stand-in for SQL Server that speaks TDS 7.4 and a subset of T-SQL. */
export async function startTdsServer(options: TdsServerOptions = {}): Promise<TdsServer> {
  const { database = 'pool_test', password = randomBytes(12).toString('hex') } = options;
  const instance = new Instance(database, password, options.resetSendsRollback ?? true);
  instance.reportsTextTransactions = options.reportsTextTransactions ?? true;
  const identity = options.tls ? await createIdentity(options.certificateName) : undefined;
  const host = '127.0.0.1';
  let port = options.port ?? 0;
  const sockets = new Set<Socket>();
  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
    serve(identity ? encrypt(socket, identity.context) : socket, instance);
  });

  async function start(): Promise<void> {
    if (listener.listening) return;
    await once(listener.listen(port, host), 'listening');
    port = (listener.address() as AddressInfo).port;
  }

  async function halt(): Promise<void> {
    const closed = new Promise((resolve) => listener.close(resolve));
    await Promise.all([closed, ...[...sockets].map((socket) => once(socket.destroy(), 'close'))]);
  }

  await start();
  return {
    url: `mssql://sa:${encodeURIComponent(password)}@${identity ? 'localhost' : host}:${port}/${encodeURIComponent(database)}?encrypt=${String(identity !== undefined)}`,
    host,
    port,
    ca: identity?.ca,
    requestCount: () => instance.requestCount,
    planCount: () => instance.plans.size,
    faults: instance.faults,
    breakSessions(errorNumber) {
      for (const session of instance.sessions.values()) session.brokenBy = errorNumber;
    },
    halt,
    start,
    restart: () => halt().then(start),
    stop: halt,
  };
}
