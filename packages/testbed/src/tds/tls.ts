import { mkdtemp, readFile, rm } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { createSecureContext, TLSSocket, type SecureContext } from 'node:tls';
import { createCertificates } from '../certificates.js';
import { run } from '../run.js';
import { HEADER_SIZE, replyPacket } from './framing.js';
import { Encryption, prelogin } from './login.js';

const PRELOGIN = 0x12;
const TLS_HANDSHAKE = 0x16;
const TLS_DATA = 0x17;

/** A certificate for `name`, or else for localhost. */
export async function createIdentity(name?: string): Promise<{ context: SecureContext; ca: string }> {
  const directory = await mkdtemp(join(tmpdir(), 'pool-tds-'));
  const cwd = join(directory, 'tls');
  const read = (file: string) => readFile(join(cwd, file), 'utf8');
  try {
    await createCertificates(cwd);
    if (name !== undefined) {
      const reissue = 'req -x509 -config /dev/null -key server.key -out server.crt -CA ca.crt -CAkey ca.key';
      const subject = ['-subj', '/CN=server', '-addext', `subjectAltName=DNS:${name}`];
      await run('openssl', [...reissue.split(' '), ...subject], { cwd });
    }
    const context = createSecureContext({ key: await read('server.key'), cert: await read('server.crt') });
    return { context, ca: await read('ca.crt') };
  } finally {
    await rm(directory, { recursive: true });
  }
}

/** TDS 8 starts with TLS. In TDS 7 the handshake follows the prelogin, wrapped in packets of that type. */
export function encrypt(socket: Socket, secureContext: SecureContext): TLSSocket {
  let phase: 'new' | 'wrapped' | 'bare' = 'new';
  let unread: Buffer = Buffer.alloc(0);
  const wire = new Duplex({
    read: () => undefined,
    writev(chunks, done) {
      const records = Buffer.concat(chunks.map(({ chunk }) => chunk as Buffer));
      const wrap = phase === 'wrapped' && records[0] !== TLS_DATA;
      socket.write(wrap ? replyPacket(records, true, PRELOGIN) : records, done);
    },
  });
  socket.on('data', (chunk: Buffer) => {
    unread = Buffer.concat([unread, chunk]);
    if (unread[0] === (phase === 'new' ? TLS_HANDSHAKE : TLS_DATA)) phase = 'bare';
    while (phase !== 'bare' && unread.length >= HEADER_SIZE && unread.length >= unread.readUInt16BE(2)) {
      const size = Math.max(HEADER_SIZE, unread.readUInt16BE(2));
      if (phase === 'new') prelogin(socket, Encryption.required);
      else wire.push(unread.subarray(HEADER_SIZE, size));
      phase = 'wrapped';
      unread = unread.subarray(size);
    }
    if (phase !== 'bare') return;
    wire.push(unread);
    unread = Buffer.alloc(0);
  });
  const secure = new TLSSocket(wire, { isServer: true, secureContext });
  socket.on('error', () => socket.destroy()).on('close', () => secure.destroy());
  wire.on('finish', () => socket.end());
  return secure.on('close', () => socket.destroy());
}
