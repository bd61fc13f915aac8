// Relays to the server whose URL the parent sends, adding 1 ms to each round trip. Timers count whole
// milliseconds and may fire early or late by as much, so it naps between turns of the event loop instead.
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

const DELAY_MS = 1;
const NAP_MS = 0.1;
const neverSignalled = new Int32Array(new SharedArrayBuffer(4));
const held: { dueAt: number; chunk: Buffer; to: Socket }[] = [];

function deliver(): void {
  Atomics.wait(neverSignalled, 0, 0, Math.min(NAP_MS, (held[0]?.dueAt ?? 0) - performance.now()));
  for (let next; (next = held[0]) && next.dueAt <= performance.now(); held.shift()) next.to.write(next.chunk);
  if (held.length > 0) setImmediate(deliver);
}

process.once('message', ({ url }: { url: string }) => {
  const target = new URL(url);
  const address = { host: target.hostname, port: Number(target.port), noDelay: true };
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect(address);
    client.on('data', (chunk) => {
      if (held.push({ dueAt: performance.now() + DELAY_MS, chunk, to: server }) === 1) setImmediate(deliver);
    });
    client.on('error', () => undefined).on('close', () => server.destroy());
    server.on('error', () => client.destroy()).pipe(client);
  }).listen(0, target.hostname, () => {
    target.port = String((listener.address() as AddressInfo).port);
    process.send?.({ url: target.href });
  });
});
process.on('disconnect', () => process.exit());
