import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { test } from 'vitest';

/** Runs a scenario to its own end, and gives what it printed. `answer` says when the server replies. */
async function runChild(scenario, answer) {
  const server = createServer((socket) => {
    socket.on('error', () => {});
    socket.on('data', (data) => answer(String(data), () => socket.write(data), running.child));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const args = [
    '--import',
    'tsx',
    resolve(import.meta.dirname, 'support/child.ts'),
    scenario,
    server.address().port,
  ];
  const running = promisify(execFile)(process.execPath, args, { timeout: 25_000, killSignal: 'SIGKILL' });
  try {
    return (await running).stdout.trim();
  } finally {
    server.close();
  }
}

test.concurrent('an idle pool lets the process exit', async ({ expect }) => {
  expect(await runChild('idle', (text, reply) => reply())).toBe('left open');
});

test.concurrent('a statement, a waiter and a close each keep the process alive', async ({ expect }) => {
  const answer = (text, reply) => setTimeout(reply, text === 'select slow' ? 200 : 0);
  expect(await runChild('pending', answer)).toBe('POOL_ACQUIRE_TIMEOUT');
});

test.concurrent.for(['hello', 'select 1'])(
  'a process frozen past its deadlines while it awaits the reply to %j sees no timeout',
  async (frozenAt, { expect }) => {
    const answer = async (text, reply, child) => {
      if (text !== frozenAt) return reply();
      child.kill('SIGSTOP');
      await sleep(1300);
      reply();
      child.kill('SIGCONT');
    };
    expect(JSON.parse(await runChild('frozen', answer))).toEqual({
      timeouts: 0,
      connectFailures: 0,
      created: 1,
    });
  },
);
