// Relays to the server whose URL the parent sends, adding 1 ms to each round trip. Timers count whole
// milliseconds and may fire early or late by as much, so it naps between turns of the event loop instead.
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

/** The rest of the millisecond goes on two more hops, and on waking up. The parent measures the sum. */
const HOLD_MS = 0.87;
/** A shorter nap would take CPU from the contestants, and a longer one would keep replies waiting. */
const NAP_MS = 0.15;
const neverSignalled = new Int32Array(new SharedArrayBuffer(4));
const replies = Buffer.allocUnsafe(256 * 1024);
const held: { dueAt: number; chunk: Buffer; to: Socket }[] = [];

function deliver(): void {
  const napMs = Math.min(NAP_MS, (held[0]?.dueAt ?? 0) - performance.now());
  if (napMs > 0) Atomics.wait(neverSignalled, 0, 0, napMs);
  const now = performance.now();
  for (let next; (next = held[0]) && next.dueAt <= now; held.shift()) next.to.write(next.chunk);
  if (held.length > 0) setImmediate(deliver);
}

function relay(client: Socket, host: string, port: number): void {
  // Replies skip the stream machinery. They are copied, because a write may outlast the next read.
  const callback = (length: number) => (client.write(Buffer.from(replies.subarray(0, length))), true);
  const server = connect({ host, port, noDelay: true, onread: { buffer: replies, callback } });
  client.on('data', (chunk: Buffer) => {
    if (held.push({ dueAt: performance.now() + HOLD_MS, chunk, to: server }) === 1) setImmediate(deliver);
  });
  // Late enough for what is held, such as a cancel request, to arrive.
  client.on('error', () => undefined).on('close', () => setTimeout(() => server.destroy(), 10));
  server.on('error', () => undefined).on('close', () => client.end());
}

process.once('message', ({ url }: { url: string }) => {
  const target = new URL(url);
  const [host, port] = [target.hostname, Number(target.port)];
  const listener = createServer({ noDelay: true }, (client) => relay(client, host, port)).listen(
    0,
    host,
    () => {
      target.port = String((listener.address() as AddressInfo).port);
      process.send?.({ url: target.href });
    },
  );
});
process.on('disconnect', () => process.exit());
