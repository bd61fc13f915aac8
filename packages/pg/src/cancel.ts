import { untilAborted } from '@pool/core/adapter';
import { isIP } from 'node:net';
import type { ClientConfig } from 'pg';
import { serialize } from 'pg-protocol';
import type { PgConnection } from './connection.js';
import { Connection } from './internals.js';

/** Sends a CancelRequest on a socket of its own. The server closes it once it has signalled the backend. */
export async function cancel(
  connection: PgConnection,
  stream: ClientConfig['stream'],
  signal: AbortSignal,
): Promise<void> {
  const { sender, queue, key, socket } = connection;
  sender.cancels++;
  // What is in the background is not this borrower's, and may be another's COMMIT.
  if (queue.active !== undefined && sender.hasBackgroundWork)
    await new Promise<void>((resolve) => sender.afterBackground(resolve));
  if (key === undefined) throw new Error('The server gave no key for cancel requests');
  const { host, port } = connection.client;
  const ssl = connection.client.ssl as boolean | object;
  const { sslNegotiation } = connection.internals;
  // The socket goes to the address, so the certificate's name is passed apart. pg hides `key` from spreads.
  const tls = ssl && {
    host,
    ...(isIP(host) ? {} : { servername: host }),
    ...(ssl as object),
    key: (ssl as { key?: unknown }).key,
  };
  const wire = new Connection({ ssl: tls, sslNegotiation, stream });

  const exchange = (resolve: () => void, reject: (error: unknown) => void) => {
    let sent = false;
    const send = () => {
      sent = true;
      wire.stream.write(serialize.cancel(key.processID, key.secretKey));
    };
    wire.on('connect', () => {
      if (!ssl) send();
      else if (sslNegotiation !== 'direct') wire.requestSsl();
    });
    wire.on('sslconnect', () => wire.stream.once('secureConnect', send));
    wire.on('error', (error) => (sent ? resolve() : reject(error)));
    wire.on('end', () => (sent ? resolve() : reject(new Error('The server closed the cancel connection'))));
    if (host.startsWith('/')) wire.connect(`${host}/.s.PGSQL.${port}`);
    // A host name may lead to another machine this time.
    else wire.connect(port, socket.remoteAddress ?? host);
  };
  return untilAborted(
    signal,
    () => wire.stream.destroy(),
    () => new Promise(exchange),
  );
}
