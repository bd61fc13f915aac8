import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

const NAMES = { 0x0e: 'PING', 0x16: 'PREPARE', 0x17: 'EXECUTE', 0x19: 'CLOSE', 0x1f: 'RESET' };

/** The packets that are complete in a stream of bytes. */
function packetReader(onPacket) {
  let rest = Buffer.alloc(0);
  return (bytes) => {
    rest = Buffer.concat([rest, bytes]);
    for (let length; rest.length >= 4 && rest.length >= (length = 4 + rest.readUIntLE(0, 3));) {
      onPacket(Buffer.from(rest.subarray(0, length)));
      rest = rest.subarray(length);
    }
  };
}

/**
 * Stands between a pool and a real server, and logs each command with whether it left before the last was answered.
 * `onCommand` may return 'drop', 'swallow', or a text of the same length to send in its place.
 */
export async function relayTo(
  url,
  { greetsAs, onCommand }: { greetsAs?: number; onCommand?: (command) => unknown } = {},
) {
  const { hostname, port } = new URL(url);
  const log = [];
  const sockets = new Set();
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: hostname, port: Number(port), noDelay: true });
    let isGreeting = true;
    let isAnswered = true;
    for (const socket of [client, upstream]) {
      sockets.add(socket);
      socket.on('error', () => {}).on('close', () => [client, upstream].forEach((end) => end.destroy()));
    }
    upstream.on('data', (bytes) => {
      if (isGreeting && greetsAs) bytes.writeUInt32LE(greetsAs, bytes.indexOf(0, 5) + 1);
      isGreeting = false;
      isAnswered = true;
      client.write(bytes);
    });
    const pass = (packet) => {
      if (packet[3] !== 0) return upstream.write(packet);
      const text = NAMES[packet[4]] ?? packet.toString('latin1', packet[5] === 0 ? 7 : 5);
      const command = { text, overlaps: !isAnswered };
      log.push(command);
      const verdict = onCommand?.(command);
      if (verdict === 'drop') return client.destroy();
      if (verdict === 'swallow') return false;
      if (typeof verdict === 'string') packet.write(verdict, packet.length - text.length, 'latin1');
      isAnswered &&= text === 'CLOSE';
      return upstream.write(packet);
    };
    client.on('data', packetReader(pass));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${server.address().port}` }).href,
    /** The commands that `work` caused. */
    async during(work) {
      const from = log.length;
      await work();
      return log.slice(from);
    },
    log,
  };
}
