import { untilAborted } from '@pool/core/adapter';
import { isIP } from 'node:net';
import { Connection } from './internals.js';
import type { Session } from './session.js';

/** Sends a CancelRequest on a socket of its own. The server closes it once it has signalled the backend. */
export function cancel(session: Session, signal: AbortSignal): Promise<void> {
  session.cancels++;
  const { host, port } = session.client;
  const { ssl, sslNegotiation, processID, secretKey } = session.internals;
  // The socket goes to the address, so the certificate's name is passed apart. pg hides `key` from spreads.
  const tls = ssl && {
    host,
    ...(isIP(host) ? {} : { servername: host }),
    ...(ssl as object),
    key: (ssl as { key?: unknown }).key,
  };
  const wire = new Connection({ ssl: tls, sslNegotiation, stream: session.config.stream });

  const exchange = (resolve: () => void, reject: (error: unknown) => void) => {
    let sent = false;
    const send = () => {
      sent = true;
      wire.cancel(processID, secretKey);
    };
    wire.on('connect', () => {
      if (!ssl) send();
      else if (sslNegotiation !== 'direct') wire.requestSsl();
    });
    wire.on('sslconnect', () => wire.stream.once('secureConnect', send));
    wire.on('error', (error) => (sent ? resolve() : reject(error)));
    wire.on('end', () => (sent ? resolve() : reject(new Error('The server closed the cancel connection'))));
    if (host.startsWith('/')) wire.connect(`${host}/.s.PGSQL.${port}`);
    else wire.connect(port, session.address ?? host);
  };
  return untilAborted(
    signal,
    () => wire.stream.destroy(),
    () => new Promise(exchange),
  );
}
