import type { EventEmitter } from 'node:events';
import { inspect } from 'node:util';
import type { Borrow } from '../driver.js';

type Method = (...args: unknown[]) => unknown;

export interface GuardRules {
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

const GUARD = Symbol('guard');

interface Handle {
  [GUARD]: Guard;
}

const prototypes = new WeakMap<object, object>();

/**
 * A stand-in for `connection` that lasts for one borrow. Any method that the rules do not name makes
 * the session dirty, and is refused afterwards. Listeners and property writes end with the borrow.
 *
 * The members of `overrides` replace the connection's own, and each must check `borrow.ended` itself.
 * They must have the same names in every borrow of a connection.
 */
export function guard<T extends object>(
  connection: T,
  borrow: Borrow,
  rules: GuardRules = {},
  overrides = {},
): T {
  let prototype = prototypes.get(connection);
  if (prototype === undefined)
    prototypes.set(connection, (prototype = prototypeFor(connection, rules, overrides)));
  const handle = Object.create(prototype) as Handle;
  handle[GUARD] = new Guard(connection, borrow, rules, overrides);
  return handle as T;
}

/** Spares the Proxy a write that each handle of this connection gets. Until that write, `key` keeps its present value. */
export function allowQuickWrite(handle: object, key: PropertyKey): void {
  const value: unknown = Reflect.get(handle, key);
  Object.defineProperty(Reflect.getPrototypeOf(handle), key, { value, writable: true, configurable: true });
}

/** Shared by all handles of one connection. A Proxy is slow, so it only stands behind, for what is not found here. */
function prototypeFor(connection: object, { inert }: GuardRules, overrides: object): object {
  const fallback: ProxyHandler<object> = {
    get(_, key) {
      const value: unknown = Reflect.get(connection, key);
      if (typeof value !== 'function' || key === 'constructor' || Object.hasOwn(connection, key))
        return value;
      // Like the driver's own, these also work detached: `names.map(client.escapeIdentifier)`.
      if (inert?.has(key)) return (value as Method).bind(connection);
      return define(prototype, key, function (this: Handle, ...args: unknown[]) {
        const result = this[GUARD].call(this, key, args);
        return result === connection ? this : result;
      });
    },
    set: (_, key, value, handle: Partial<Handle>) => write(handle, key, value),
    has: (_, key) => key in connection,
    getPrototypeOf: () => Reflect.getPrototypeOf(connection),
  };
  const prototype = Object.create(new Proxy({}, fallback)) as object;
  // Every promise that is resolved with a handle looks for `then`.
  if (!('then' in connection)) define(prototype, 'then', undefined);
  define(prototype, GUARD, undefined);
  // Otherwise its options could have `inspect` call the getters below, and show a password.
  define(prototype, inspect.custom, () => `[${connection.constructor.name}, borrowed]`);

  for (const members of [Reflect.getPrototypeOf(overrides) ?? {}, overrides]) {
    for (const key of Reflect.ownKeys(members)) {
      const isMethod = typeof Reflect.getOwnPropertyDescriptor(members, key)?.value === 'function';
      if (!(key in Object.prototype)) Object.defineProperty(prototype, key, toOverride(key, isMethod));
    }
  }
  return prototype;
}

function toOverride(key: PropertyKey, isMethod: boolean): PropertyDescriptor {
  function value(this: Handle, ...args: unknown[]): unknown {
    const { overrides } = this[GUARD];
    return (overrides[key] as Method).apply(overrides, args);
  }
  if (isMethod) return { value, writable: true, configurable: true };
  return {
    configurable: true,
    get(this: Partial<Handle>): unknown {
      return this[GUARD]?.overrides[key];
    },
    set(this: Handle, written: unknown) {
      write(this, key, written);
    },
  };
}

function write(handle: Partial<Handle>, key: PropertyKey, value: unknown): boolean {
  if (handle[GUARD]?.keep(key, value)) return true;
  return Reflect.defineProperty(handle, key, { value, writable: true, configurable: true, enumerable: true });
}

function define<T>(target: object, key: PropertyKey, value: T): T {
  Object.defineProperty(target, key, { value, writable: true, configurable: true });
  return value;
}

/** What one handle knows. Its fields are private, which keeps the connection out of `inspect`. */
class Guard {
  readonly #connection: object;
  readonly #borrow: Borrow;
  readonly #rules: GuardRules;
  readonly #overrides: object;
  #listeners: { event: string; listener: Method; wrapper: Method }[] | undefined;

  constructor(connection: object, borrow: Borrow, rules: GuardRules, overrides: object) {
    this.#connection = connection;
    this.#borrow = borrow;
    this.#rules = rules;
    this.#overrides = overrides;
  }

  get overrides(): Record<PropertyKey, unknown> {
    return this.#overrides as Record<PropertyKey, unknown>;
  }

  /** What set-up writes is meant for every later borrower. Returns whether the write was such a one. */
  keep(key: PropertyKey, value: unknown): boolean {
    const lasting = this.#borrow.isSetUp && !this.#borrow.ended && typeof value !== 'function';
    return lasting && Reflect.set(this.#connection, key, value);
  }

  call(handle: object, key: PropertyKey, args: unknown[]): unknown {
    const borrow = this.#borrow;
    const method = (this.#connection as Record<PropertyKey, unknown>)[key] as Method;
    if (ADD_LISTENER.has(key)) return this.#addListener(handle, key, args[0] as string, args[1] as Method);
    if (REMOVE_LISTENER.has(key)) return this.#removeListeners(args[0], args[1]);
    if (!ALWAYS_INERT.has(key)) {
      if (borrow.ended) return refuse(borrow, args);
      if (!this.#rules.harmless?.has(key)) borrow.markDirty();
    }
    return method.apply(this.#connection, args);
  }

  #addListener(handle: object, how: PropertyKey, event: string, listener: Method): object {
    const emitter = this.#connection as EventEmitter;
    if (this.#borrow.ended) return emitter;
    if (typeof listener !== 'function')
      throw new TypeError('The "listener" argument must be of type function.');
    // Programs read through `this` what they wrote on the handle. `listener` is how Node sees through a wrapper.
    const wrapper = Object.assign(
      (...args: unknown[]) => {
        if (how === 'once' || how === 'prependOnceListener') this.#removeListeners(event, listener);
        return listener.apply(handle, args);
      },
      { listener },
    );
    emitter[String(how).startsWith('prepend') ? 'prependListener' : 'on'](event, wrapper);
    if (this.#listeners === undefined) this.#borrow.onEnd(() => this.#removeListeners());
    (this.#listeners ??= []).push({ event, listener, wrapper });
    return emitter;
  }

  /** Only this borrow's own: never the pool's, nor the next borrower's use of the same function. */
  #removeListeners(event?: unknown, listener?: unknown): object {
    const own = this.#listeners ?? [];
    for (let at = own.length - 1, added; (added = own[at]); at--) {
      if ((event ?? added.event) !== added.event || (listener ?? added.listener) !== added.listener) continue;
      (this.#connection as EventEmitter).removeListener(added.event, added.wrapper);
      own.splice(at, 1);
      if (listener !== undefined) break;
    }
    return this.#connection;
  }
}
