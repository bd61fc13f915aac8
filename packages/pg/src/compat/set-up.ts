import { listenersDone, SetUpLog, untilQuiet } from '@pool/core/adapter';
import { promisify } from 'node:util';
import type pg from 'pg';
import { dialect } from '../dialect.js';
import { BEHIND, type Handle } from '../handle.js';
import { isSubmittable, readQueryCall, type QueryArguments } from '../query-call.js';
import type { Session } from '../session.js';

const logs = new WeakMap<Session, SetUpLog<pg.QueryConfig>>();

/** Runs pg.Pool's hooks once on a new client, and sends their session statements again after a reset. */
export async function setUp(pool: pg.Pool, handle: Handle, fresh: boolean): Promise<void> {
  const { session, borrow } = handle[BEHIND];
  if (!fresh) return logs.get(session)?.replay(borrow, (config) => session.client.query(config));

  const { onConnect, verify } = pool.options;
  const listeners = pool.rawListeners('connect');
  if (!onConnect && !verify && listeners.length === 0) return;
  const client = session.client as unknown as pg.PoolClient;
  const stopRecording = record(handle);
  try {
    await (onConnect?.(client) as unknown);
    await listenersDone(listeners.map((listener): unknown => Reflect.apply(listener, pool, [client])));
    if (verify) await promisify(verify)(client);
    await untilQuiet(session);
  } finally {
    stopRecording();
  }
}

/** Hooks get the physical client, as on pg.Pool, so its `query` is shadowed while they run. */
function record(handle: Handle): () => void {
  const { session, borrow } = handle[BEHIND];
  const { client } = session;
  const log = new SetUpLog<pg.QueryConfig>(dialect.syntax);
  const original = client.query.bind(client) as (...args: unknown[]) => unknown;
  let recording = true;
  logs.set(session, log);

  const query = (...args: QueryArguments): unknown => {
    const { config, values, callback } = readQueryCall(args);
    const { text } = config;
    if (!recording || isSubmittable(config) || text === undefined) return original(...args);
    const { statement } = borrow.announce(text);
    const succeeded = () => log.record(statement, { text, values: values as unknown[] });
    if (callback === undefined) {
      return (original(...args) as Promise<unknown>).then((result) => (succeeded(), result));
    }
    return original(config, values, (error: unknown, result: unknown) => {
      if (!error) succeeded();
      callback(error, result);
    });
  };
  Object.assign(client, { query });
  return () => {
    recording = false;
    // A hook may have put its own wrapper on top, which must stay.
    if (Reflect.get(client, 'query') === (query as unknown)) Reflect.deleteProperty(client, 'query');
  };
}
