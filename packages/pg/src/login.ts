import { PoolError, type ConnectContext } from '@pool/core';
import { errorField, ignore } from '@pool/core/adapter';
import pg from 'pg';
import type { ConnectionConfig } from './config.js';
import { addressesOf, hasRole, nameOf, noteSilence, silentLast, wantedRole, type Address } from './hosts.js';
import { enforceRules, loginRules } from './login-rules.js';

/** How long one host of several may take at first, unless `connect_timeout` says. */
const HOST_PATIENCE_MS = 2000;
const CANNOT_CONNECT_NOW = '57P03';

type Open = (address: Address, signal: AbortSignal, anyRole?: boolean) => Promise<pg.Client>;

class WrongRoleError extends Error {}

/**
 * Gives a client that is logged in. `onClient` gets each client before it connects. With a list of hosts
 * there may be several, one after the other, and the last is the one that is returned.
 */
export async function logIn(
  config: ConnectionConfig,
  signal: AbortSignal,
  context: ConnectContext,
  onClient: (client: pg.Client) => void,
): Promise<pg.Client> {
  const role = wantedRole(config);
  const rules = loginRules(config);
  const addresses = addressesOf(config);

  const open: Open = async (address, stop, anyRole) => {
    stop.throwIfAborted();
    const client = createClient({ ...config, ...address }, context, rules?.channelBinding);
    onClient(client);
    await attempt(client, stop, async (fail) => {
      if (rules) enforceRules(client, rules, fail);
      await connect(client);
      if (role && !anyRole && !(await hasRole(client, role)))
        throw new WrongRoleError(`The server does not match target_session_attrs=${role.name}`);
    });
    return client;
  };

  const [only = {}] = addresses;
  if (addresses.length === 1) return open(only, signal, role?.optional);
  const patienceMs = Number(config.connect_timeout ?? process.env.PGCONNECT_TIMEOUT) * 1000;
  return openFirst(addresses, open, signal, patienceMs > 0 ? patienceMs : HOST_PATIENCE_MS, role?.optional);
}

function createClient(
  config: ConnectionConfig,
  { poolName }: ConnectContext,
  bindsChannel = false,
): pg.Client {
  // The start-up parameter would win over a name given in `options`.
  const isNamed = /application[_-]name/i.test(config.options ?? process.env.PGOPTIONS ?? '');
  const fallbackName = config.fallback_application_name ?? pg.defaults.fallback_application_name;
  const client = new (config.Client ?? pg.Client)({
    ...config,
    ...(bindsChannel && { enableChannelBinding: true }),
    fallback_application_name: fallbackName ?? (isNamed ? undefined : poolName),
    // The pool has the deadline. pg's own timer would count the time that the event loop was blocked.
    connectionTimeoutMillis: undefined,
  });
  if (!('connection' in (client as object)))
    throw new PoolError('POOL_INVALID_OPTION', 'pg-native is not supported. Use the JavaScript client.');
  return client;
}

/** Runs the steps of a login. If one fails or `signal` aborts, the socket goes at once. */
function attempt(
  client: pg.Client,
  signal: AbortSignal,
  steps: (fail: (error: unknown) => void) => Promise<void>,
): Promise<void> {
  const drop = () => client.connection.stream.destroy();
  return new Promise((resolve, reject) => {
    const abort = () => fail(signal.reason);
    const stopListening = () => {
      signal.removeEventListener('abort', abort);
      client.off('error', fail);
    };
    const fail = (error: unknown) => {
      stopListening();
      client.on('error', ignore);
      drop();
      // A subclass may start to connect only later, which revives a destroyed socket.
      client.connection.prependOnceListener('connect', drop);
      reject(error);
    };
    signal.addEventListener('abort', abort);
    client.on('error', fail);
    steps(fail).then(() => {
      stopListening();
      resolve();
    }, fail);
  });
}

/** pg.Pool passes a callback, so that is all a subclass has to take. One that only returns a promise works too. */
function connect(client: pg.Client): Promise<void> {
  return new Promise((resolve, reject) => {
    let connected = false;
    client.once('connect', () => (connected = true));
    const start: (done: (error?: Error | null) => void) => unknown = client.connect.bind(client);
    const returned = start((error) => (error ? reject(error) : resolve()));
    Promise.resolve(returned).then(() => connected && resolve(), reject);
  });
}

/** Tries hosts in turn, as libpq does. A silent one gets another turn after the rest, with twice the time. */
async function openFirst(
  addresses: Address[],
  open: Open,
  signal: AbortSignal,
  patienceMs: number,
  roleIsOptional = false,
): Promise<pg.Client> {
  const turns = silentLast(addresses).map((address) => ({ address, patienceMs, anyRole: false }));
  const failures = new Map<string, unknown>();
  for (const turn of turns) {
    const { address, anyRole } = turn;
    const impatience = new AbortController();
    const timer = setTimeout(() => impatience.abort(), turn.patienceMs);
    try {
      return await open(address, AbortSignal.any([signal, impatience.signal]), anyRole);
    } catch (error) {
      const wasSilent = signal.aborted || impatience.signal.aborted;
      if (wasSilent) noteSilence(address);
      if (signal.aborted || isRefusal(error)) throw error;
      if (wasSilent) turns.push({ ...turn, patienceMs: turn.patienceMs * 2 });
      else if (error instanceof WrongRoleError && roleIsOptional) turns.push({ ...turn, anyRole: true });
      else failures.set(nameOf(address), error);
    } finally {
      clearTimeout(timer);
    }
  }
  throw noHostError(failures);
}

/** As in libpq, a server that turns the login down ends the search. */
function isRefusal(error: unknown): boolean {
  if (error instanceof PoolError) return true;
  return errorField(error, 'severity') !== undefined && errorField(error, 'code') !== CANNOT_CONNECT_NOW;
}

/** Has the failures' `code` if they agree on one, so that it is classified as they would be. */
function noHostError(failures: Map<string, unknown>): Error {
  const errors = [...failures.values()];
  const reasons = [...failures].map(
    ([name, error]) => `${name}: ${errorField(error, 'message') || String(errorField(error, 'code'))}`,
  );
  const [code, ...otherCodes] = new Set(errors.map((error) => errorField(error, 'code')));
  const error = new AggregateError(errors, `No host could be used. ${reasons.join('. ')}`);
  return code !== undefined && otherCodes.length === 0 ? Object.assign(error, { code }) : error;
}
