import { afterEach, expect, test, vi } from 'vitest';
import { SampledHistogram } from '../src/sampled-histogram.js';

afterEach(() => void vi.useRealTimers());

function sampled() {
  vi.useFakeTimers();
  const recorded = [];
  return { recorded, histogram: new SampledHistogram({ record: (value) => recorded.push(value) }, {}) };
}

test('records every value at up to 500 a second, with no collection', () => {
  const { histogram, recorded } = sampled();
  const values = Array.from({ length: 1500 }, (_, at) => at);
  for (const value of values) {
    histogram.record(value);
    if (value % 500 === 499) vi.advanceTimersByTime(1000);
  }
  expect(recorded).toEqual(values);
  expect(vi.getTimerCount()).toBe(0);
});

test('samples a busy second evenly', () => {
  const { histogram, recorded } = sampled();
  for (let value = 0; value < 100_000; value++) histogram.record(value);
  histogram.flush();
  expect(new Set(recorded).size).toBe(500);
  for (const quarter of [0, 1, 2, 3]) {
    // 65 is more than six standard deviations.
    const share = recorded.filter((value) => Math.floor(value / 25_000) === quarter).length;
    expect(Math.abs(share - 125)).toBeLessThan(65);
  }
});
