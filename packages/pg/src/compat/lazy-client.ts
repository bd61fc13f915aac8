import { deliver, ignore, snapshot, type LazyBorrow, type OpenLazily } from '@pool/core/adapter';
import { EventEmitter } from 'node:events';
import pg from 'pg';
import { failSubmittable, utils } from '../internals.js';
import { isSubmittable, ordinaryOptions, readQueryCall } from '../query-call.js';
import type { QueryArguments, QueryCall } from '../query-call.js';
import { rethrowServerError } from './stock-errors.js';

type Method = (...args: unknown[]) => unknown;

/** Programs call a client through a Proxy, which passes on these properties but no private member. */
const BORROW = Symbol('borrow');
const FACTS = Symbol('facts');

/** What all clients of a pool have in common, and so can be answered without one. */
const COMMON = ['user', 'database', 'host', 'port', 'ssl', 'connectionParameters'] as const;
const IDENTITY = ['processID', 'secretKey', 'connection'] as const;

export interface ClientFacts {
  readonly members: Readonly<Record<string, unknown>>;
  readonly types: pg.CustomTypesConfig;
}

export function factsOf(client: pg.Client, types: pg.CustomTypesConfig = pg.types): ClientFacts {
  return { members: Object.fromEntries(COMMON.map((key) => [key, Reflect.get(client, key)])), types };
}

/** What `pool.connect()` gives under `lazyBorrow`. */
export class LazyClient extends EventEmitter {
  declare readonly [BORROW]: LazyBorrow<pg.PoolClient>;
  declare readonly [FACTS]: () => ClientFacts;

  static {
    const define = (key: string, read: (client: LazyClient) => unknown) =>
      Object.defineProperty(this.prototype, key, {
        configurable: true,
        get(this: LazyClient) {
          return read(this);
        },
        set(this: LazyClient, value: unknown) {
          Object.defineProperty(this, key, { value, writable: true, configurable: true });
        },
      });
    for (const key of COMMON) define(key, (lazy) => lazy[FACTS]().members[key]);
    for (const key of IDENTITY)
      define(key, (lazy): unknown => Reflect.get(lazy[BORROW].identify() ?? {}, key) ?? null);
  }

  /** `facts` is a function so that `inspect` does not show the connection's settings. */
  constructor(open: OpenLazily<pg.PoolClient>, facts: () => ClientFacts) {
    super();
    this[BORROW] = open(this);
    this[FACTS] = facts;
  }

  release = (error?: Error | boolean): void => {
    this[BORROW].release((client) => client.release(error), Boolean(error));
  };

  query(...args: QueryArguments): unknown {
    const borrow = this[BORROW];
    if (borrow.client !== undefined) return send(borrow.client, args);
    const call = readQueryCall(args);
    const { config, callback } = call;
    if (isSubmittable(config)) {
      borrow.use((client) => send(client, args), callback ?? ((error) => failSubmittable(config, error)));
      return config;
    }
    const result = this.run(call, typeof args[0] === 'string');
    if (callback === undefined) return result;
    deliver(result, (value) => callback(null, value), callback);
    return undefined;
  }

  private run(call: QueryCall, isText: boolean): Promise<unknown> {
    const borrow = this[BORROW];
    const { text, name } = call.config;
    const values = valuesNow(call.values);
    const options = ordinaryOptions(call);
    if (options !== undefined && text !== undefined && borrow.mayShare(text))
      return borrow.read(text, values as unknown[] | undefined, options).catch(rethrowServerError);
    const args = isText ? [text, values] : [{ ...call.config, text, name, values, callback: undefined }];
    return new Promise((resolve, reject) => {
      borrow.use(
        (client) => resolve(send(client, args)),
        reject,
        typeof text === 'string' ? text : undefined,
      );
    });
  }

  setTypeParser(...args: Parameters<pg.Client['setTypeParser']>): void {
    this[BORROW].use((client) => client.setTypeParser(...args), ignore);
  }

  getTypeParser(...args: Parameters<pg.Client['getTypeParser']>): unknown {
    return (this[BORROW].client ?? this[FACTS]().types).getTypeParser(...args);
  }

  getTransactionStatus(): unknown {
    return this[BORROW].client?.getTransactionStatus() ?? 'I';
  }

  escapeIdentifier(name: string): string {
    return pg.escapeIdentifier(name);
  }

  escapeLiteral(text: string): string {
    return pg.escapeLiteral(text);
  }

  end(callback?: (error?: Error) => void): Promise<void> | undefined {
    const ended = new Promise<void>((resolve, reject) => {
      this[BORROW].use((client) => resolve((client as unknown as pg.Client).end()), reject);
    });
    if (callback === undefined) return ended;
    deliver(ended, () => callback(), callback);
    return undefined;
  }
}

function send(client: pg.PoolClient, args: readonly unknown[]): unknown {
  return (client.query as Method).apply(client, args as unknown[]);
}

/** The values as pg would send them now. It meets the same error when it sends them, and fails the query. */
function valuesNow(values: unknown): unknown {
  if (!Array.isArray(values)) return values;
  try {
    return values.map((value: unknown) => {
      const isData =
        typeof value !== 'object' || Array.isArray(value) || value instanceof Date || Buffer.isBuffer(value);
      return isData ? snapshot(value) : utils.prepareValue(value);
    });
  } catch {
    return values;
  }
}
