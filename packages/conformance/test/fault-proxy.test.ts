import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startFaultProxy } from '../src/index.js';

async function startEcho(prefix = '') {
  const heard = [];
  const server = createServer((socket) =>
    socket
      .on('error', () => {})
      .on('data', (chunk) => {
        heard.push(String(chunk));
        socket.write(prefix + chunk);
      }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { host: '127.0.0.1', port: server.address().port, heard };
}

async function setUp() {
  const echo = await startEcho();
  const proxy = await startFaultProxy(echo);
  onTestFinished(() => proxy.close());
  const dial = () => {
    const socket = connect(proxy.port, proxy.host).on('error', () => {});
    const ask = async (text) => {
      socket.write(text);
      return String((await once(socket, 'data'))[0]);
    };
    return { socket, ask };
  };
  return { echo, proxy, dial };
}

test('relays, and counts attempts, bytes, round trips and open links', async () => {
  const { proxy, dial } = await setUp();
  const { socket, ask } = dial();
  expect([await ask('ab'), await ask('c')]).toEqual(['ab', 'c']);
  expect(proxy).toMatchObject({ attempts: 1, open: 1, bytesToServer: 3, bytesToClient: 3, roundTrips: 2 });
  socket.end();
  await once(socket, 'close');
  expect(proxy.open).toBe(0);
});

test('relays more than the socket buffers hold', async () => {
  const { dial } = await setUp();
  const { socket } = dial();
  let received = 0;
  socket.on('data', (chunk) => (received += chunk.length)).write('x'.repeat(20_000_000));
  await vi.waitFor(() => expect(received).toBe(20_000_000), 20_000);
});

test('reset cuts existing links, and refuse new ones until restore', async () => {
  const { proxy, dial } = await setUp();
  const old = dial();
  await old.ask('a');
  proxy.refuse();
  await expect(dial().ask('b')).rejects.toThrow(/ECONNRESET|EPIPE/);
  expect(await old.ask('c')).toBe('c');
  proxy.reset();
  await expect(old.ask('d')).rejects.toThrow(/ECONNRESET|EPIPE/);
  proxy.restore();
  expect(await dial().ask('e')).toBe('e');
  expect(proxy.attempts).toBe(3);
});

test('a black hole holds traffic until restore', async () => {
  const { echo, proxy, dial } = await setUp();
  proxy.blackHole();
  const answer = dial().ask('a');
  await vi.waitFor(() => expect(proxy.bytesToServer).toBe(1));
  expect(echo.heard).toEqual([]);
  proxy.restore();
  expect(await answer).toBe('a');
});

test('dropped links stay silent while new ones work', async () => {
  const { echo, proxy, dial } = await setUp();
  const old = dial();
  await old.ask('a');
  proxy.dropLinks();
  proxy.restore();
  old.socket.write('lost');
  await vi.waitFor(() => expect(proxy.bytesToServer).toBe(5));
  expect(await dial().ask('b')).toBe('b');
  expect(echo.heard).toEqual(['a', 'b']);
  expect(old.socket.readyState).toBe('open');
});

test('a lost reply follows a request that arrived', async () => {
  const { echo, proxy, dial } = await setUp();
  proxy.loseNextReply();
  await expect(dial().ask('a')).rejects.toThrow('ECONNRESET');
  expect(echo.heard).toEqual(['a']);
  expect(await dial().ask('b')).toBe('b');
});

test('delay adds to a round trip, and retarget moves only new links', async () => {
  const { proxy, dial } = await setUp();
  const old = dial();
  proxy.delay(60);
  const start = performance.now();
  await old.ask('a');
  expect(performance.now() - start).toBeGreaterThanOrEqual(60);
  proxy.retarget(await startEcho('other:'));
  expect([await old.ask('b'), await dial().ask('c')]).toEqual(['b', 'other:c']);
});
