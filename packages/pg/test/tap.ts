import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/** Cuts a stream of bytes into messages. The client's first has no type. */
function splitter(onMessage, startsUntyped = false) {
  let rest = Buffer.alloc(0);
  let untyped = startsUntyped;
  return (chunk) => {
    rest = Buffer.concat([rest, chunk]);
    while (rest.length >= 5) {
      const length = untyped ? rest.readUInt32BE(0) : rest.readUInt32BE(1) + 1;
      if (length > rest.length) break;
      onMessage(untyped ? '' : String.fromCharCode(rest[0]), rest.subarray(0, length));
      rest = rest.subarray(length);
      untyped = false;
    }
  };
}

/**
 * A relay that reads along. `roundTrips` counts the times that a client spoke after the server had, and
 * `early` the messages written behind a Sync or query whose answer was still to come. With `asPooler` it gives
 * out a process id of its own, and with `byteByByte` it passes answers on in tiny pieces.
 * The words in `refuses` become a syntax error, as on a server that lacks them.
 */
export async function tap(url, { asPooler = false, byteByByte = false, refuses = '' } = {}) {
  const target = new URL(url);
  const seen = { url: '', roundTrips: 0, early: 0, statements: [], clear };
  function clear() {
    Object.assign(seen, { roundTrips: 0, early: 0, statements: [] });
  }
  const sockets = new Set();
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: target.hostname, port: Number(target.port), noDelay: true });
    const texts = new Map();
    let unanswered = 0;
    let sending = Promise.resolve();
    const fromClient = splitter((type, message) => {
      const [first, second] = message.subarray(5).toString().split('\0');
      if (unanswered > 0) seen.early++;
      if (type === 'P') texts.set(first, second);
      if (type === 'B') seen.statements.push(texts.get(second));
      if (type === 'Q') seen.statements.push(first);
      if (type === 'Q' || type === 'S') unanswered++;
    }, true);
    let answer = [];
    const fromServer = splitter((type, message) => {
      if (type === 'Z') unanswered = Math.max(0, unanswered - 1);
      if (type === 'K' && asPooler) message.writeInt32BE(0x7654_3210, 5);
      answer.push(message);
    });
    client.on('data', (chunk) => {
      if (unanswered === 0) seen.roundTrips++;
      fromClient(chunk);
      const spoilt = chunk.toString('latin1').replaceAll(refuses, '?'.repeat(refuses.length));
      upstream.write(Buffer.from(spoilt, 'latin1'));
    });
    upstream.on('data', (chunk) => {
      answer = [];
      fromServer(chunk);
      const bytes = Buffer.concat(answer);
      if (!byteByByte) return void client.write(bytes);
      sending = sending.then(async () => {
        for (let at = 0; at < bytes.length; at += 3) {
          client.write(bytes.subarray(at, at + 3));
          await new Promise(setImmediate);
        }
      });
    });
    for (const [socket, other] of [
      [client, upstream],
      [upstream, client],
    ]) {
      sockets.add(socket);
      socket.on('error', () => {}).on('close', () => other.destroy());
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  seen.url = Object.assign(new URL(url), { port: server.address().port }).href;
  return seen;
}
