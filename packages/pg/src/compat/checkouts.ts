import type { Lease } from '@pool/core';
import { allowQuickWrite } from '@pool/core/adapter';
import type pg from 'pg';
import type { PgConnection } from '../connection.js';
import { BORROWED, type Handle } from '../handle.js';

/** How often a connection has been checked out, and who has it now. */
interface Usage {
  count: number;
  open: pg.PoolClient | undefined;
}

/** Turns leases into pg.Pool's checked-out clients, and emits that pool's events about them. */
export class Checkouts {
  readonly #pool: pg.Pool;
  readonly #usages = new WeakMap<PgConnection, Usage>();
  #warned = false;

  constructor(pool: pg.Pool) {
    this.#pool = pool;
  }

  /** Called once for each connection, before its set-up. */
  watch(connection: PgConnection): void {
    const pool = this.#pool;
    const { client } = connection;
    const usage: Usage = { count: 0, open: undefined };
    this.#usages.set(connection, usage);
    // On pg.Pool, the client of the 'connect' event is the one that gets checked out.
    Object.assign(client, { release: (error?: Error) => usage.open?.release(error) });
    client.once('end', () => pool.emit('remove', client));
    client.prependOnceListener('error', (error) => {
      const wasIdle = !usage.open && !connection.destroyed && !connection.hadWork;
      // Unlike pg.Pool, no listener is no crash.
      if (wasIdle && pool.listenerCount('error') > 0)
        pool.emit('error', Object.assign(error, { client }), client);
    });
  }

  readonly checkOut = (lease: Lease<pg.Client>): pg.PoolClient => {
    const pool = this.#pool;
    const handle = lease.connection as Handle;
    const client = handle as unknown as pg.PoolClient;
    const { connection, borrow } = handle[BORROWED];
    const usage = this.#usages.get(connection) ?? { count: 0, open: undefined };
    const written = usage.count++ === 0 ? connection.socket.bytesWritten : undefined;
    if (written !== undefined) allowQuickWrite(handle, 'release');
    let held = true;
    usage.open = client;
    // A second release does nothing: Knex makes one whenever a stream closes.
    client.release = (error) => {
      if (!held) return;
      held = false;
      if (usage.open === client) usage.open = undefined;
      if (usage.count >= pool.options.maxUses) borrow.discard();
      try {
        pool.emit('release', error, client);
      } finally {
        if (error) lease.evict();
        else if (written === undefined) lease.release();
        else this.#releaseFirst(lease, connection, written);
      }
    };
    try {
      pool.emit('acquire', client);
    } catch (error) {
      client.release();
      throw error;
    }
    return client;
  };

  /** TypeORM's `logNotifications` listens on its first checkout and releases it unused. */
  #releaseFirst(lease: Lease<pg.Client>, { client, socket }: PgConnection, written: number): void {
    const listeners = () => client.listenerCount('notice') + client.listenerCount('notification');
    const before = socket.bytesWritten === written ? listeners() : 0;
    lease.release();
    if (listeners() >= before || this.#warned) return;
    this.#warned = true;
    const message =
      "Listeners added to a checked-out client end with its release. Add lasting ones in pool.on('connect').";
    process.emitWarning(message, { type: 'PoolWarning', code: 'POOL_SESSION_UNDONE' });
  }
}
