import { expect, test } from 'vitest';
import { WaitQueue } from '../src/pool/wait-queue.js';
import { FakeClock } from './support/fake-clock.js';

test('waiters that come back from several batches each take their old place', () => {
  const queue = new WaitQueue(new FakeClock(), { timeoutMs: () => Infinity, exempts: () => false });
  const since = (...moments) => moments.map((at) => ({ since: { at } }));
  queue.restore(since(2, 5));
  queue.restore(since(1, 3, 6));
  const order = [];
  for (let waiter = queue.first; waiter; waiter = waiter.next) order.push(waiter.since.at);
  expect(order).toEqual([1, 2, 3, 5, 6]);
});
