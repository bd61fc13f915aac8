import { SetUpLog } from '@pool/core/adapter';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import type pg from 'pg';
import { BEHIND, type Handle } from '../handle.js';
import { isSubmittable, readQueryCall, type QueryArguments } from '../query-call.js';
import type { Session } from '../session.js';

/** pg.Pool does not await its listeners, so one may itself be waiting for this connection. */
const LISTENER_WAIT_MS = 1000;

const logs = new WeakMap<Session, SetUpLog<pg.QueryConfig>>();

/** Runs pg.Pool's hooks once on a new client, and sends their session statements again after a reset. */
export async function setUp(pool: pg.Pool, handle: Handle, fresh: boolean): Promise<void> {
  const { session } = handle[BEHIND];
  if (!fresh) return logs.get(session)?.replay((config) => session.client.query(config));

  const { onConnect, verify } = pool.options;
  const listeners = pool.rawListeners('connect');
  if (!onConnect && !verify && listeners.length === 0) return;
  const client = session.client as unknown as pg.PoolClient;
  const stopRecording = record(handle);
  try {
    await (onConnect?.(client) as unknown);
    await allDone(listeners.map((listener): unknown => Reflect.apply(listener, pool, [client])));
    if (verify) await promisify(verify)(client);
    // Each answer may lead a listener to send another statement.
    do {
      await session.settle();
      await setImmediate();
    } while (session.state() === 'busy');
  } finally {
    stopRecording();
  }
}

async function allDone(outcomes: unknown[]): Promise<void> {
  // A rejection stays unhandled, as it would on pg.Pool.
  const ends = outcomes.map(
    (outcome) => new Promise((resolve) => void Promise.resolve(outcome).finally(resolve as () => void)),
  );
  await Promise.race([Promise.all(ends), setTimeout(LISTENER_WAIT_MS, undefined, { ref: false })]);
}

/** Hooks get the physical client, as on pg.Pool, so its `query` is shadowed while they run. */
function record(handle: Handle): () => void {
  const { session, borrow } = handle[BEHIND];
  const { client } = session;
  const log = new SetUpLog<pg.QueryConfig>();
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
