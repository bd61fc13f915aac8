import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { ignore, invalidTarget, TCP_KEEPALIVE_MS, untilAborted } from '@pool/core/adapter';
import mssql from 'mssql';
import { createLink, type Link } from './internals.js';

/** Where tedious wants a socket: the configured server, or the one that it was redirected to. */
interface Address {
  host: string;
  port: number;
  localAddress?: string;
}
type Connector = (address: Address, ...rest: unknown[]) => Promise<Socket>;

interface ServerMessage {
  number: number;
  message: string;
}

const PRELOGIN_PACKET = 0x12;

/** Logs in. tedious cannot abort that, so the sockets are ours. */
export async function openLink(config: mssql.config, signal: AbortSignal): Promise<Link> {
  const sockets = new Set<Socket>();
  const refusals: ServerMessage[] = [];
  const gaveUp = new AbortController();
  let opening: Link | undefined;
  let redirected = false;
  let declinedTls = false as boolean;
  const destroy = () => {
    gaveUp.abort();
    for (const socket of sockets) socket.destroy(new Error('The connect was abandoned.'));
  };
  const own = (socket: Socket): Socket => {
    sockets.add(socket.on('error', ignore));
    if (gaveUp.signal.aborted) destroy();
    return socket;
  };
  const custom = config.options?.connector as Connector | undefined;
  const connector: Connector = async (address, ...rest) => {
    gaveUp.signal.throwIfAborted();
    const socket = await (custom === undefined
      ? dial(address, config.options?.multiSubnetFailover === true, own)
      : custom(address, ...rest).then(own));
    gaveUp.signal.throwIfAborted();
    // Each socket is a new attempt: a retry or a redirect.
    refusals.length = 0;
    if (opening === undefined) return socket;
    if (config.options?.encrypt === true)
      requireEncryption(socket, opening, () => {
        declinedTls = true;
        destroy();
      });
    const name = config.options?.serverName;
    if (name !== undefined && redirected)
      opening.config.options.serverName = nameAfterRedirect(name, address.host);
    return socket;
  };
  const noteRefusal = (refusal: ServerMessage) => refusals.push(refusal);

  try {
    const link = await untilAborted(signal, destroy, () =>
      Promise.race([
        // The lookup of a named instance comes before any socket.
        once(gaveUp.signal, 'abort').then(() => Promise.reject(signal.reason)),
        createLink({
          ...config,
          options: {
            // The pool does the backoff.
            maxRetriesOnTransientErrors: 0,
            ...config.options,
            connector: connector as () => Promise<Socket>,
          },
          beforeConnect(connection) {
            opening = connection as unknown as Link;
            opening.on('errorMessage', noteRefusal).on('rerouting', () => (redirected = true));
            config.beforeConnect?.(connection);
          },
        }),
      ]),
    );
    link.off('errorMessage', noteRefusal);
    link.socket.setNoDelay(true).setKeepAlive(true, TCP_KEEPALIVE_MS);
    return link;
  } catch (error) {
    throw declinedTls ? noEncryption() : explain(error, refusals);
  } finally {
    for (const socket of sockets) if (socket.connecting) socket.destroy();
  }
}

async function dial(address: Address, everyAddress: boolean, own: (socket: Socket) => Socket) {
  const hosts = everyAddress
    ? (await lookup(address.host, { all: true })).map((found) => found.address)
    : [address.host];
  const sockets = hosts.map((host) => own(connect({ ...address, host })));
  try {
    const first = await Promise.any(sockets.map((socket) => once(socket, 'connect').then(() => socket)));
    for (const socket of sockets) if (socket !== first) socket.destroy();
    return first;
  } catch (failures) {
    // Node reports a name with several addresses in an AggregateError that has no message.
    let error = failures;
    while (error instanceof AggregateError) error = error.errors.at(-1);
    throw error;
  }
}

/** tedious logs in over plain text when the server declines TLS, whatever `encrypt` says. */
function requireEncryption(socket: Socket, link: Link, refuse: () => void): void {
  const write = socket.write.bind(socket) as (packet: Buffer, ...rest: unknown[]) => boolean;
  // The TLS handshake travels in prelogin packets too.
  socket.write = (packet: Buffer, ...rest: unknown[]) => {
    if (packet[0] === PRELOGIN_PACKET) return write(packet, ...rest);
    refuse();
    return false;
  };
  link.once('secure', () => Reflect.deleteProperty(socket, 'write'));
}

/** Azure's gateway has a certificate for *.database.windows.net, and redirects to hosts deeper in that domain. */
function nameAfterRedirect(name: string, host: string): string {
  return name.startsWith('*.') && host.toLowerCase().endsWith(name.slice(1).toLowerCase()) ? host : name;
}

function noEncryption(): Error {
  const message = 'The server does not offer TLS, so no login was sent. Set encrypt=false to go without.';
  return Object.assign(new Error(message), { code: 'EENCRYPT' });
}

/** tedious keeps only the text of a login's last error, and the first says why it failed. */
function explain(error: unknown, [first]: ServerMessage[]): unknown {
  if (error instanceof TypeError || error instanceof RangeError) return invalidTarget('mssql', error.message);
  if (first === undefined || !(error instanceof mssql.ConnectionError)) return error;
  if (error.message !== first.message) error.message += ` ${first.message}`;
  return Object.assign(error, { number: first.number });
}
