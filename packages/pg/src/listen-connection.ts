import { PoolError, type Lease, type Pool } from '@pool/core';
import { detached, ignore } from '@pool/core/adapter';
import type { Client, Notification } from 'pg';

export interface Subscriber {
  readonly channel: string;
  readonly heartbeatMs: number;
  notified(payload: string): void;
  /** The connection is lost, or an attempt to replace it has failed. */
  interrupted(error: unknown, isNewGap: boolean): void;
  resumed(): void;
}

interface Joining {
  resolve(): void;
  reject(error: unknown): void;
}

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 5000;
const NOT_NEEDED = new Error('Nobody listens any more');

/** The one lease that a pool's subscriptions share. Only `#run` talks to the server, so statements never race. */
export class ListenConnection {
  readonly #pool: Pool<Client>;
  readonly #channels = new Map<string, Set<Subscriber>>();
  /** Channels whose subscribers have changed since the server was last told. */
  readonly #changed = new Set<string>();
  readonly #joining = new Map<Subscriber, Joining>();
  readonly #inGap = new Set<Subscriber>();
  /** Callers of `remove` that wait for the server. `undefined` while there is no connection to wait for. */
  #leaving: (() => void)[] | undefined;
  #running = false;
  #pauseMs = FIRST_PAUSE_MS;
  /** Ends the current attempt, whatever it is waiting for. */
  #attempt = new AbortController();
  #wake: () => void = ignore;

  constructor(pool: Pool<Client>) {
    this.#pool = pool;
  }

  add(subscriber: Subscriber): Promise<void> {
    const { channel } = subscriber;
    this.#channels.set(channel, (this.#channels.get(channel) ?? new Set<Subscriber>()).add(subscriber));
    this.#changed.add(channel);
    return new Promise((resolve, reject) => {
      this.#joining.set(subscriber, { resolve, reject });
      this.#wake();
      if (!this.#running) detached(() => void this.#run());
    });
  }

  remove(subscriber: Subscriber): Promise<void> {
    const leaving = this.#leaving;
    if (!this.#forget(subscriber)) return Promise.resolve();
    this.#wake();
    if (leaving) return new Promise((resolve) => leaving.push(resolve));
    if (this.#channels.size === 0) this.#attempt.abort(NOT_NEEDED);
    return Promise.resolve();
  }

  #forget(subscriber: Subscriber): boolean {
    const subscribers = this.#channels.get(subscriber.channel);
    if (!subscribers?.delete(subscriber)) return false;
    if (subscribers.size === 0) this.#channels.delete(subscriber.channel);
    this.#changed.add(subscriber.channel);
    this.#inGap.delete(subscriber);
    return true;
  }

  #subscribers(): Subscriber[] {
    return [...this.#channels.values()].flatMap((subscribers) => [...subscribers]);
  }

  async #run(): Promise<void> {
    this.#running = true;
    const close = () => {
      const error = new PoolError('POOL_CLOSED', 'listen: the pool is closed.');
      this.#failJoining(error);
      for (const subscriber of this.#subscribers()) this.#forget(subscriber);
      this.#attempt.abort(NOT_NEEDED);
      this.#wake();
    };
    this.#pool.on('closing', close);
    while (this.#channels.size > 0) {
      this.#attempt = new AbortController();
      try {
        await this.#serve(this.#attempt);
      } catch (error) {
        if (error === NOT_NEEDED) continue;
        this.#failJoining(error);
        for (const subscriber of this.#subscribers()) {
          const isNewGap = !this.#inGap.has(subscriber);
          this.#inGap.add(subscriber);
          subscriber.interrupted(error, isNewGap);
        }
        if (this.#channels.size > 0) await this.#sleep(this.#pauseMs);
        this.#pauseMs = Math.min(this.#pauseMs * 2, LONGEST_PAUSE_MS);
      }
    }
    this.#changed.clear();
    this.#pool.off('closing', close);
    this.#running = false;
  }

  #failJoining(error: unknown): void {
    for (const [subscriber, joining] of this.#joining) {
      this.#forget(subscriber);
      joining.reject(error);
    }
    this.#joining.clear();
  }

  /** Holds one connection until nobody listens, or throws when it is lost. */
  async #serve(attempt: AbortController): Promise<void> {
    const { signal } = attempt;
    const lease = await this.#pool.acquire({ longLived: true, signal });
    const leaving: (() => void)[] = (this.#leaving = []);
    try {
      const lose = (error: unknown = new Error('Connection terminated')) => {
        attempt.abort(error);
        this.#wake();
      };
      // The pool takes these off when the lease ends.
      lease.connection.on('error', lose).on('end', lose);
      lease.connection.on('notification', ({ channel, payload = '' }: Notification) => {
        for (const subscriber of this.#channels.get(channel) ?? []) subscriber.notified(payload);
      });
      await this.#keepInStep(lease, signal, leaving);
      lease.release();
    } catch (error) {
      lease.evict();
      throw signal.aborted ? signal.reason : error;
    } finally {
      this.#leaving = undefined;
      for (const resolve of leaving) resolve();
    }
  }

  async #keepInStep(lease: Lease<Client>, signal: AbortSignal, leaving: (() => void)[]): Promise<void> {
    const heard = new Set<string>();
    let heartbeatMs = Infinity;
    const send = (text: string) => lease.query(text, [], { signal, timeoutMs: heartbeatMs });
    let heartbeatAt = Infinity;
    for (const channel of this.#channels.keys()) this.#changed.add(channel);
    for (;;) {
      for (const channel of this.#changed) {
        this.#changed.delete(channel);
        const subscribers = [...(this.#channels.get(channel) ?? [])];
        for (const subscriber of subscribers) heartbeatMs = Math.min(heartbeatMs, subscriber.heartbeatMs);
        const name = lease.connection.escapeIdentifier(channel);
        if (subscribers.length === 0 && heard.delete(channel)) await send(`unlisten ${name}`);
        if (subscribers.length > 0 && !heard.has(channel)) {
          await send(`listen ${name}`);
          heard.add(channel);
        }
        for (const subscriber of subscribers) this.#confirm(subscriber);
      }
      signal.throwIfAborted();
      if (this.#channels.size === 0) return;
      for (const resolve of leaving.splice(0)) resolve();
      this.#pauseMs = FIRST_PAUSE_MS;

      // A link that has gone silent looks just like a channel on which nothing is sent.
      heartbeatAt = Math.min(heartbeatAt, performance.now() + heartbeatMs);
      await this.#sleep(heartbeatAt - performance.now());
      signal.throwIfAborted();
      if (performance.now() < heartbeatAt) continue;
      await send('select 1');
      heartbeatAt = Infinity;
    }
  }

  #confirm(subscriber: Subscriber): void {
    this.#joining.get(subscriber)?.resolve();
    this.#joining.delete(subscriber);
    if (this.#inGap.delete(subscriber)) subscriber.resumed();
  }

  #sleep(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.max(ms, 0));
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
