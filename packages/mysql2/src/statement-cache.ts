import { performance } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { errno, TOO_MANY_STATEMENTS } from './errors.js';
import type { Callback, PreparedStatement } from './internals.js';
import { Exchange, type Pipeline } from './pipeline.js';
import type { Wire } from './wire.js';

/** After the server has run out of statements, none is kept for this long. */
const SHORTAGE_MS = 60_000;
const LONGEST_WAIT_MS = 100;
/** A close has no reply, so the server may lag behind what the pool knows. */
const TRIES_AFTER_LAST_CLOSE = 4;

/** The server's limit is shared by every connection of every pool. */
const caches = new Set<StatementCache>();
/** How many statements have been prepared at each address. */
const prepared = new Map<string, number>();

/** The prepared statements of one connection. The one that was used longest ago goes first. */
export class StatementCache {
  readonly #wire: Wire;
  readonly #pipeline: Pipeline;
  readonly #address: string;
  readonly #kept = new Map<string, PreparedStatement>();
  /** Statements that the server holds, kept or not. */
  readonly #open = new Set<PreparedStatement>();
  #keepsNoneUntilMs = 0;

  constructor(wire: Wire, pipeline: Pipeline) {
    const { socketPath, host, port } = wire.config;
    this.#wire = wire;
    this.#pipeline = pipeline;
    this.#address = socketPath ?? `${host}:${port}`;
  }

  get isEmpty(): boolean {
    return this.#kept.size === 0;
  }

  get(key: string): PreparedStatement | undefined {
    return this.#kept.get(key);
  }

  /** With `makesRoom`, it waits out the server's limit for as long as closing the pools' statements can help. */
  async prepare(sql: string, makesRoom: boolean): Promise<PreparedStatement> {
    caches.add(this);
    for (
      let waitMs = 2, tries = 0, seen = this.#preparedByAll;
      ;
      waitMs = Math.min(waitMs * 2, LONGEST_WAIT_MS)
    ) {
      try {
        return await this.#prepareOnce(sql);
      } catch (error) {
        if (!makesRoom || errno(error) !== TOO_MANY_STATEMENTS) throw error;
        // If another connection has got a statement since the last try, there is room, and this one lost a race.
        tries = this.#makeRoom() || this.#preparedByAll > seen ? 0 : tries + 1;
        seen = this.#preparedByAll;
        if (tries > TRIES_AFTER_LAST_CLOSE) throw error;
      }
      await setTimeout(waitMs);
    }
  }

  /** Prepares a statement of the pool's own, under its text. It is in the cache before any later reply is read. */
  keep(sql: string): void {
    caches.add(this);
    this.#send(sql, (error, statement) => {
      if (!error) this.used(sql, statement as PreparedStatement);
    });
  }

  /** Call it once the statement's execute has been sent. With no key, the statement is closed. */
  used(key: string | undefined, statement: PreparedStatement): void {
    const kept = this.#kept;
    if (key === undefined || (!kept.delete(key) && performance.now() < this.#keepsNoneUntilMs))
      return this.#close(statement);
    kept.set(key, statement);
    if (kept.size > (this.#wire.config.maxPreparedStatements ?? Infinity))
      this.drop(kept.keys().next().value as string);
  }

  drop(key: string): void {
    const statement = this.#kept.get(key);
    this.#kept.delete(key);
    if (statement !== undefined) this.#close(statement);
  }

  dropAll(): void {
    for (const key of this.#kept.keys()) this.drop(key);
  }

  /** For when the server has dropped them all. */
  forget(): void {
    if (!caches.delete(this)) return;
    this.#kept.clear();
    this.#open.clear();
  }

  get #preparedByAll(): number {
    return prepared.get(this.#address) ?? 0;
  }

  #prepareOnce(sql: string): Promise<PreparedStatement> {
    return new Promise((resolve, reject) =>
      this.#send(sql, (error, statement) =>
        error ? reject(error) : resolve(statement as PreparedStatement),
      ),
    );
  }

  #send(sql: string, done: Callback): void {
    const command = this.#wire.capture(() =>
      this.#wire.prepare({ sql }, (error, statement) => {
        if (!error) {
          prepared.set(this.#address, this.#preparedByAll + 1);
          this.#open.add(statement as PreparedStatement);
        }
        done(error, statement);
      }),
    );
    if (command !== undefined) this.#pipeline.send(new Exchange(command, undefined));
  }

  /** Returns whether any statement was open. */
  #makeRoom(): boolean {
    let wasOpen = false;
    for (const cache of caches) {
      if (cache.#address !== this.#address) continue;
      wasOpen ||= cache.#open.size > 0;
      cache.#keepsNoneUntilMs = performance.now() + SHORTAGE_MS;
      cache.dropAll();
    }
    return wasOpen;
  }

  #close(statement: PreparedStatement): void {
    const command = this.#wire.capture(() => statement.close());
    if (command === undefined) return;
    const exchange = new Exchange(command, undefined);
    exchange.onEnd = () => this.#open.delete(statement);
    this.#pipeline.send(exchange);
  }
}
