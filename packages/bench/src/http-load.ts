// The application's users, in a process of their own. Plain sockets, because an HTTP client would take as much
// CPU as the service.
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { requestFor } from './application/requests.js';
import { atFixedRate } from './measure/arrivals.js';
import { underLoad } from './measure/load.js';
import { quantile, type Figures } from './metrics.js';

export interface LoadOrder {
  port: number;
  users: number;
  durationMs: number;
}

/** The heading of `steadyP99Ms` names this rate. */
const STEADY_PER_SECOND = 400;
const idle: Socket[] = [];
let port = 0;
let sent = 0;

async function request(): Promise<void> {
  const { method, path, tenant, expected } = requestFor(sent++);
  const socket = idle.pop() ?? connect({ host: '127.0.0.1', port, noDelay: true }).setEncoding('latin1');
  socket.write(`${method} ${path} HTTP/1.1\r\nhost: app\r\nx-tenant: ${tenant}\r\ncontent-length: 0\r\n\r\n`);
  // Each body ends with a line feed, and each header with a carriage return before it.
  let reply = '';
  while (!reply.endsWith('\n') || reply.endsWith('\r\n')) reply += String((await once(socket, 'data'))[0]);
  idle.push(socket);
  if (!reply.startsWith('HTTP/1.1 200') || !reply.includes(expected)) {
    throw new Error(`Wrong answer to ${method} ${path}: ${reply}`);
  }
}

async function play({ users, durationMs }: LoadOrder): Promise<Figures> {
  const before = sent;
  const flatOut = underLoad(users, { start: request, finish: () => undefined, sampleEvery: 1 });
  const { perSecond, p50Ms, p99Ms } = await flatOut(durationMs);
  const latencies: number[] = [];
  // Timed from when each was due, so that a stall counts against every request that it holds up.
  await atFixedRate(STEADY_PER_SECOND, durationMs, async (_, dueAt) => {
    await request();
    latencies.push(performance.now() - dueAt);
  });
  return { operations: sent - before, perSecond, p50Ms, p99Ms, steadyP99Ms: quantile(latencies, 0.99) };
}

process.on('message', (order: LoadOrder) => {
  port = order.port;
  void play(order).then((figures) => process.send?.(figures));
});
process.on('disconnect', () => process.exit());
