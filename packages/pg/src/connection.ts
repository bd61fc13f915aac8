import type { Borrow, ConnectionStatus, ConnectionWatcher, Statement } from '@pool/core';
import { hintsOf, ignore } from '@pool/core/adapter';
import type { Socket } from 'node:net';
import type pg from 'pg';
import { ClientQueue, type Turn } from './client-queue.js';
import { dialect } from './dialect.js';
import { sendForeign } from './foreign.js';
import { ClientInternals, wakeCursors, type Queued } from './internals.js';
import { Sender } from './sender.js';
import type { Server } from './server.js';
import type { SetUpStatement } from './session/set-up.js';
import { Link } from './wire/link.js';
import type { TextRow } from './wire/rows.js';
import { toWire } from './wire/values.js';

const STATUSES = { I: 'idle', T: 'transaction', E: 'failed' } as const;

/** What the pool knows of a query that it is about to hand to pg. */
export interface Announcement {
  readonly statement: Statement | undefined;
  readonly isOwn?: boolean;
  /** Called once it is over. Whoever gives no such function hears of its failure by another way. */
  readonly onEnd?: (error: unknown) => void;
}

interface Running {
  readonly query: Queued;
  readonly announcement: Announcement | undefined;
  error?: unknown;
}

/** One physical connection. */
export class PgConnection {
  readonly client: pg.Client;
  readonly internals: ClientInternals;
  readonly queue: ClientQueue;
  readonly sender: Sender;
  /** The client's type parsers. */
  readonly types: pg.CustomTypesConfig;
  /** The settings that the server reports by itself. */
  readonly reported = new Map<string, string>();
  /** Statements so far, while the connection is being set up. */
  setUpLog: SetUpStatement[] | undefined = undefined;
  /** A question of the pool's that may be waiting in a pooler's queue. Nobody has to wait for its answer. */
  probe: Queued | undefined = undefined;
  /** The server's key for cancel requests, as given at login. */
  key: { processID: number; secretKey: number } | undefined = undefined;
  watcher: ConnectionWatcher | undefined = undefined;
  /** The last borrow that asked for a handle. */
  borrow: Borrow | undefined = undefined;
  /** The pool itself has dropped the link. */
  destroyed = false;
  #isDead = false;
  #announced: Announcement | undefined = undefined;
  /** The queries of pg's that have been sent. Only its pipeline mode has more than one. */
  readonly #running: Running[] = [];
  /** Named queries that the server has lost, or that a migration has outdated. They would fail for good. */
  readonly #staleNames = new Set<string>();
  readonly #onSettled: (() => void)[] = [];
  readonly #onClosing: (() => void)[] = [];

  /** Call it before the client connects. */
  constructor(client: pg.Client, server: Server) {
    this.client = client;
    const { wire } = (this.internals = new ClientInternals(client));
    this.types = { getTypeParser: client.getTypeParser.bind(client) };
    const queue = (this.queue = new ClientQueue(this.internals, (query) => this.#admit(query)));
    const giveUp = (error: unknown) => {
      this.watcher?.resetFailed(error);
      this.destroy();
    };
    const sender = (this.sender = new Sender(server, () => queue.work() === undefined, giveUp));

    wire.prependOnceListener(client.ssl ? 'sslconnect' : 'connect', () => {
      if (!this.internals.isPipelined) sender.link = Link.attach(wire.stream, (tag) => this.#sawTag(tag));
    });
    wire.once('backendKeyData', (key: PgConnection['key']) => (this.key = key));
    wire.on('parameterStatus', (status: { parameterName: string; parameterValue: string }) =>
      this.reported.set(status.parameterName, status.parameterValue),
    );
    wire.on('commandComplete', ({ text }: { text: string }) => this.#sawTag(text));
    wire.prependListener('errorMessage', (error: pg.DatabaseError) => this.#sawError(error));
    wire.prependListener('readyForQuery', ({ status }: { status: keyof typeof STATUSES }) => {
      sender.setStatus(status);
      end(this.#running.shift());
    });
    // These stay for good: an `error` event without a listener ends the process.
    client.on('error', (error) => this.#lose(error));
    client.on('end', () => this.#lose(new Error('Connection terminated')));
    client.once('end', () => wakeCursors(wire));
    client.on('drain', () => this.#settled());
  }

  /** TLS replaces the socket, so it is read at each use. */
  get socket(): Socket {
    return this.internals.wire.stream;
  }

  /** False where only pg's own queries will do. */
  get writesOwnMessages(): boolean {
    return this.sender.link !== undefined && !this.internals.isPipelined;
  }

  /** Whether a query was under way, for a listener of the client's `error` event. */
  get hadWork(): boolean {
    return !this.internals.isReady;
  }

  /** What is sent from now on is set-up. */
  loggedIn(): void {
    this.internals.checkLoggedIn();
    this.sender.cleanliness.markClean();
    this.setUpLog = [];
  }

  watch(watcher: ConnectionWatcher): void {
    this.watcher = watcher;
    if (this.#isDead) watcher.lost(new Error('Connection terminated unexpectedly'));
  }

  status(): ConnectionStatus {
    if (this.#isDead) return 'dead';
    const { preface, status } = this.sender;
    return this.queue.work(this.probe) ?? (preface.begin === undefined ? STATUSES[status] : 'transaction');
  }

  async settle(): Promise<void> {
    for (let status; (status = this.status()) === 'busy' || status === 'settling';)
      await new Promise<void>((resolve) => this.#onSettled.push(resolve));
  }

  /** The first row of one of the pool's own statements, as raw text. */
  async ask(text: string, values?: readonly unknown[]): Promise<TextRow | undefined> {
    return (await this.rows(text, values))[0];
  }

  rows(text: string, values?: readonly unknown[], isProbe = false): Promise<TextRow[]> {
    return new Promise((resolve, reject) => {
      const query = this.internals.rawQuery(text, values, (error, result) => {
        if (result !== undefined) resolve(result.rows);
        // pg reports an error before the server is ready again, and the caller may write at once.
        else if (this.#running[0]?.query !== query) reject(error);
      });
      if (isProbe) this.probe = query;
      this.announced({ statement: undefined, isOwn: true, onEnd: reject }, () => this.enqueue(query));
    });
  }

  enqueue(query: Queued): void {
    if (!this.#isDead) return this.queue.add(query);
    const error = new Error('Client has encountered a connection error and is not queryable');
    process.nextTick(() => query.handleError(error));
  }

  endTurn(turn: Turn): void {
    if (this.queue.active === turn && !this.#isDead) this.queue.endTurn(this.sender.status);
  }

  /** Runs `send`, which hands pg the query that `announcement` tells of. */
  announced<T>(announcement: Announcement, send: () => T): T {
    this.#announced = announcement;
    try {
      return send();
    } finally {
      this.#announced = undefined;
    }
  }

  /** Ends every exchange that is waiting for an answer. */
  failLink(error: unknown): void {
    const { link } = this.sender;
    this.#isDead = true;
    this.sender.link = undefined;
    this.#closing();
    link?.fail(error);
  }

  onClosing(forget: () => void): void {
    if (this.#isDead) forget();
    else this.#onClosing.push(forget);
  }

  /** A COMMIT may still be on its way. */
  async close(): Promise<void> {
    this.#closing();
    this.sender.cleanliness.isResetDue = false;
    this.sender.link?.flush();
    await new Promise<void>((resolve) => this.sender.afterBackground(resolve));
    await this.client.end();
  }

  /** Only with an error does pg fail a query that is under way. Otherwise listeners hear nothing. */
  destroy(): void {
    const atRest = this.#isDead || this.internals.isReady;
    const error = new Error('Connection terminated by the pool');
    this.destroyed = true;
    this.#closing();
    if (atRest) {
      this.failLink(error);
      this.client.end(ignore);
    }
    this.socket.destroy(atRest ? undefined : error);
  }

  #admit(query: Queued): (submit: () => unknown) => unknown {
    const announcement = this.#announced;
    const isStray = announcement === undefined && this.setUpLog === undefined;
    const isBorrowers = isStray && this.borrow?.ended === false;
    if (isBorrowers) this.borrow?.markDirty();
    const isOwn = announcement?.isOwn === true;
    const { text, values } = query.cursor ?? query;
    // A patch may send other statements than the one that it was given.
    let statement = announcement?.statement;
    if (!isOwn && typeof text === 'string' && statement?.text !== text)
      statement = { ...hintsOf(text, dialect.syntax), text };

    return (send) => {
      const { name } = query;
      const { cleanliness } = this.sender;
      const isBetweenBorrows = isStray && !isBorrowers && (cleanliness.isClean || cleanliness.isResetDue);
      this.#running.push({ query, announcement });
      if (statement !== undefined && this.setUpLog !== undefined) this.#record(statement, values);
      const submit = () => {
        if (name !== undefined && this.#staleNames.delete(name)) {
          this.internals.forgetNamed(name);
          this.client.connection.close({ type: 'S', name }, true);
        }
        const error = send();
        // A hook has kept the client and uses it between borrows, so no borrow's end would bring a reset.
        if (isBetweenBorrows) cleanliness.requestReset();
        return error;
      };
      const wasSkipped = () => name !== undefined && this.internals.forgetSubmitted(name);
      const error = sendForeign(this.sender, this.queue, { query, statement, isOwn, submit, wasSkipped });
      if (error) end(this.#running.pop(), error);
      return error;
    };
  }

  #record(statement: Statement, values: unknown): void {
    try {
      const read = toWire(Array.isArray(values) ? values : undefined);
      this.setUpLog?.push({ text: statement.text, values: read, hints: statement });
    } catch {
      // pg fails the query for the same reason.
    }
  }

  #sawTag(tag: string): void {
    const { sender } = this;
    if (tag === 'ROLLBACK' || tag === 'COMMIT') return sender.settings.mayBeRolledBack();
    sender.cleanliness.noteTag(tag);
    // Some programs make a temporary table in every borrow, and a new table outdates no verdict.
    sender.changedSchema ||= /^(CREATE (?!TABLE|INDEX)|ALTER )/.test(tag);
    if (tag !== 'DISCARD ALL' && tag !== 'DEALLOCATE ALL') return;
    sender.forgetStatements();
    this.internals.forgetNamed();
  }

  #sawError(error: pg.DatabaseError): void {
    const [running] = this.#running;
    if (running === undefined) return;
    const { name } = running.query;
    running.error ??= error;
    if (name !== undefined && (error.code === '26000' || error.routine === 'RevalidateCachedQuery'))
      this.#staleNames.add(name);
    if (running.announcement === undefined) this.watcher?.failed(error);
  }

  #settled(): void {
    if (this.#onSettled.length > 0) for (const resolve of this.#onSettled.splice(0)) resolve();
  }

  #closing(): void {
    for (const forget of this.#onClosing.splice(0)) forget();
  }

  #lose(error: unknown): void {
    this.failLink(error);
    for (const running of this.#running.splice(0)) end(running, error);
    this.watcher?.lost(error);
    this.#settled();
  }
}

function end(running: Running | undefined, error?: unknown): void {
  if (running?.announcement?.onEnd) process.nextTick(running.announcement.onEnd, running.error ?? error);
}
