import { EventEmitter } from 'node:events';
import { ignore, snapshot, type LazyBorrow, type OpenLazily } from '@pool/core/adapter';
import type { PoolConnection, QueryOptions } from 'mysql2';
import { textOf } from '../calls.js';
import { copySettings, createQuery, failCommand, formatterFor, isCommand } from '../internals.js';
import {
  FORMATTING_METHODS,
  optionsOf,
  relayCommand,
  type Callback,
  type Command,
  type Settings,
} from '../internals.js';
import { textToJudge } from '../native-text.js';
import { PromiseHandle } from '../promise-handle.js';
import type { NativeCall } from '../query.js';
import { answerCommand, callOptions, type Answer } from './calls.js';

type Method = (...args: unknown[]) => unknown;

/** Programs call a connection through a Proxy, which passes on this property but no private member. */
const STATE = Symbol('state');

/** Its fields are private, which keeps the password out of `inspect`. */
class State {
  readonly #borrow: LazyBorrow<PoolConnection>;
  #settings: Settings;
  #config: Settings | undefined;

  constructor(borrow: LazyBorrow<PoolConnection>, settings: Settings) {
    this.#borrow = borrow;
    this.#settings = settings;
  }

  get borrow(): LazyBorrow<PoolConnection> {
    return this.#borrow;
  }

  get settings(): Settings {
    return (this.#borrow.client?.config as Settings | undefined) ?? this.#settings;
  }

  /** A change to it is meant for this borrow alone, which therefore takes its connection. */
  get config(): Settings {
    return (this.#config ??= new Proxy(this.#settings, {
      get: (_, key): unknown => Reflect.get(this.settings, key),
      set: (_, key, value: unknown) => {
        this.#settings = copySettings(this.#settings, { [key]: value });
        this.#borrow.use((connection) => Reflect.set(connection.config, key, value), ignore);
        return true;
      },
    }));
  }
}

/** What `pool.getConnection()` gives under `lazyBorrow`. */
export class LazyConnection extends EventEmitter {
  declare readonly [STATE]: State;

  static {
    const define = (name: string, value: (this: LazyConnection, ...args: unknown[]) => unknown) =>
      Object.defineProperty(this.prototype, name, { value, writable: true, configurable: true });
    for (const name of [
      'changeUser',
      'connect',
      'pause',
      'ping',
      'prepare',
      'reset',
      'resume',
      'unprepare',
    ]) {
      define(name, function (...args) {
        const last = args.at(-1);
        const fail = typeof last === 'function' ? (last as Callback) : ignore;
        this[STATE].borrow.use((connection) => call(connection, name, args), fail);
      });
    }
    for (const name of ['escape', 'escapeId', 'format', 'raw', ...FORMATTING_METHODS]) {
      define(name, function (...args) {
        return call(this[STATE].borrow.client ?? formatterFor(this[STATE].settings), name, args);
      });
    }
  }

  constructor(open: OpenLazily<PoolConnection>, settings: Settings) {
    super();
    this[STATE] = new State(open(this), settings);
  }

  get config(): Settings {
    return this[STATE].config;
  }

  get threadId(): number | null {
    return this[STATE].borrow.identify()?.threadId ?? null;
  }

  get connectionId(): number | null {
    return this.threadId;
  }

  query(sql: unknown, values?: unknown, callback?: unknown): unknown {
    const { borrow, settings } = this[STATE];
    if (borrow.client !== undefined) return call(borrow.client, 'query', [sql, values, callback]);
    const given = isCommand(sql) ? sql : createQuery(sql, values, callback, settings);
    const options = Object.assign(optionsOf(given), { values: snapshot(given.values) });
    const command = Object.assign(given, { values: options.values });
    const text = textToJudge(textOf(options), options.values, settings.queryFormat, formatterFor(settings));
    if (!this.share(command, text, { method: 'query', options }))
      borrow.use((connection) => call(connection, 'query', [command]), failing(command), asJudged(text));
    return command;
  }

  execute(sql: unknown, values?: unknown, callback?: unknown): unknown {
    const { borrow, settings } = this[STATE];
    if (borrow.client !== undefined) return call(borrow.client, 'execute', [sql, values, callback]);
    if (typeof values === 'function') return this.execute(sql, undefined, values);
    const options = callOptions('execute', sql, values);
    options.values = snapshot(options.values) as QueryOptions['values'];
    const text = textOf(options);
    // mysql2 makes the command of an execute only when it is called, so this one stands in for it.
    const command = createQuery(text, undefined, callback, settings);
    const send = (connection: PoolConnection) =>
      relayCommand(
        call(connection, 'execute', [options, undefined, callback]) as Command,
        command,
        connection,
      );
    if (!this.share(command, text, { method: 'execute', options })) borrow.use(send, failing(command), text);
    return command;
  }

  beginTransaction(callback?: Callback): unknown {
    return this.query('START TRANSACTION', callback);
  }

  commit(callback?: Callback): unknown {
    return this.query('COMMIT', callback);
  }

  rollback(callback?: Callback): unknown {
    return this.query('ROLLBACK', callback);
  }

  release = (): void => this[STATE].borrow.release((connection) => connection.release(), false);

  destroy(): void {
    this[STATE].borrow.release((connection) => connection.destroy(), true);
  }

  close(): void {
    this.destroy();
  }

  end(callback?: unknown): void {
    this[STATE].borrow.release((connection) => connection.end(), false);
    if (typeof callback === 'function') process.nextTick(callback);
  }

  [Symbol.dispose](): void {
    this.release();
  }

  promise(promise?: PromiseConstructor): PromiseHandle {
    return new PromiseHandle(this, promise);
  }

  /** A command that reports by events or as a stream needs a connection to pause. */
  private share(command: Command, text: string, native: NativeCall): boolean {
    const { borrow } = this[STATE];
    if (command.onResult === undefined || !borrow.mayShare(text)) return false;
    answerCommand(command, borrow.read(text, undefined, native) as Promise<Answer>);
    return true;
  }
}

function call(target: object, name: string, args: unknown[]): unknown {
  return (Reflect.get(target, name) as Method).apply(target, args);
}

/** SHOW WARNINGS asks about the statement before, as this variable does, but has no word that the hints know. */
function asJudged(text: string): string {
  return /^\s*show\s+(count\(\*\)\s+)?(warnings|errors)\b/i.test(text) ? 'select @@warning_count' : text;
}

function failing(command: Command): (error: Error) => void {
  return (error) => failCommand(command, error);
}
