import type { EventEmitter } from 'node:events';
import type { Borrow } from '../driver.js';

type Method = (...args: unknown[]) => unknown;

export interface GuardRules {
  /** Members that replace the connection's own; a class instance is the cheapest. Each must check `borrow.ended` itself. */
  readonly overrides?: object;
  /** Methods that send nothing and change nothing. They work even after the borrow. */
  readonly inert?: ReadonlySet<PropertyKey>;
  /** Methods that use the connection but leave its session as it was. */
  readonly harmless?: ReadonlySet<PropertyKey>;
}

const ADD_LISTENER = new Set<PropertyKey>([
  'on',
  'once',
  'addListener',
  'prependListener',
  'prependOnceListener',
]);
const REMOVE_LISTENER = new Set<PropertyKey>(['off', 'removeListener', 'removeAllListeners']);
const ALWAYS_INERT = new Set<PropertyKey>([
  ...Object.getOwnPropertyNames(Object.prototype),
  ...['listeners', 'rawListeners', 'listenerCount', 'eventNames', 'getMaxListeners', 'setMaxListeners'],
]);

/** Fails a call on an ended borrow the way its caller expects: by its callback, else by a rejection. */
export function refuse(borrow: Borrow, args: readonly unknown[]): Promise<never> | undefined {
  const callback = args.at(-1);
  if (typeof callback !== 'function') return Promise.reject(borrow.refusal());
  queueMicrotask(() => void (callback as Method)(borrow.refusal()));
  return undefined;
}

/**
 * A stand-in for `connection` that lasts for one borrow. Any method that the rules do not name makes
 * the session dirty, and is refused afterwards. Listeners and property writes end with the borrow.
 */
export function guard<T extends object>(connection: T, borrow: Borrow, rules: GuardRules = {}): T {
  const traps = new GuardTraps(connection, borrow, rules);
  // The target holds the borrower's own writes. It is also all that `inspect` shows.
  return new Proxy({}, traps) as T;
}

class GuardTraps implements ProxyHandler<object> {
  readonly #connection: object;
  readonly #borrow: Borrow;
  readonly #rules: GuardRules;
  #listeners: { event: string; listener: Method }[] | undefined;

  constructor(connection: object, borrow: Borrow, rules: GuardRules) {
    this.#connection = connection;
    this.#borrow = borrow;
    this.#rules = rules;
  }

  get(written: object, key: PropertyKey, handle: unknown): unknown {
    if (Object.hasOwn(written, key)) return Reflect.get(written, key, handle);
    const { overrides } = this.#rules;
    if (overrides !== undefined && key in overrides && !(key in Object.prototype)) {
      const member: unknown = Reflect.get(overrides, key);
      return typeof member === 'function' ? member.bind(overrides) : member;
    }
    const value: unknown = Reflect.get(this.#connection, key);
    if (typeof value !== 'function' || key === 'constructor' || Object.hasOwn(this.#connection, key))
      return value;
    return (...args: unknown[]) => {
      const result = this.#call(key, value as Method, args);
      return result === this.#connection ? handle : result;
    };
  }

  set(written: object, key: PropertyKey, value: unknown): boolean {
    // What set-up writes is meant for every later borrower.
    const lasting = this.#borrow.isSetUp && !this.#borrow.ended && typeof value !== 'function';
    return Reflect.set(lasting ? this.#connection : written, key, value);
  }

  has(written: object, key: PropertyKey): boolean {
    return key in written || key in (this.#rules.overrides ?? written) || key in this.#connection;
  }

  getPrototypeOf(): object | null {
    return Reflect.getPrototypeOf(this.#connection);
  }

  #call(key: PropertyKey, method: Method, args: unknown[]): unknown {
    const borrow = this.#borrow;
    if (ADD_LISTENER.has(key)) return this.#addListener(method, args[0] as string, args[1] as Method);
    if (REMOVE_LISTENER.has(key)) return this.#removeListeners(args[0], args[1]);
    if (!ALWAYS_INERT.has(key) && !this.#rules.inert?.has(key)) {
      if (borrow.ended) return refuse(borrow, args);
      if (!this.#rules.harmless?.has(key)) borrow.markDirty();
    }
    return method.apply(this.#connection, args);
  }

  #addListener(add: Method, event: string, listener: Method): object {
    if (this.#borrow.ended) return this.#connection;
    add.call(this.#connection, event, listener);
    if (this.#listeners === undefined) this.#borrow.onEnd(() => this.#removeListeners());
    (this.#listeners ??= []).push({ event, listener });
    return this.#connection;
  }

  /** Only this borrow's own: never the pool's, nor the next borrower's use of the same function. */
  #removeListeners(event?: unknown, listener?: unknown): object {
    const own = this.#listeners ?? [];
    for (let at = own.length - 1, added; (added = own[at]); at--) {
      if ((event ?? added.event) !== added.event || (listener ?? added.listener) !== added.listener) continue;
      (this.#connection as EventEmitter).removeListener(added.event, added.listener);
      own.splice(at, 1);
      if (listener !== undefined) break;
    }
    return this.#connection;
  }
}
