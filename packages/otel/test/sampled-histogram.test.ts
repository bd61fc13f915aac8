import { afterEach, expect, test, vi } from 'vitest';
import { SampledHistogram } from '../src/sampled-histogram.js';

afterEach(() => void vi.useRealTimers());

function sampled() {
  vi.useFakeTimers();
  const recorded = [];
  return { recorded, histogram: new SampledHistogram({ record: (value) => recorded.push(value) }, {}) };
}

test('records every value at up to 2,000 a second, with no collection', () => {
  const { histogram, recorded } = sampled();
  const values = Array.from({ length: 6000 }, (_, at) => at);
  for (const value of values) {
    histogram.record(value);
    if (value % 2000 === 1999) vi.advanceTimersByTime(1000);
  }
  expect(recorded).toEqual(values);
  expect(vi.getTimerCount()).toBe(0);
});

test('samples a busy second evenly', () => {
  const { histogram, recorded } = sampled();
  for (let value = 0; value < 100_000; value++) histogram.record(value);
  histogram.flush();
  expect(new Set(recorded).size).toBe(2000);
  for (const quarter of [0, 1, 2, 3]) {
    // 150 is more than seven standard deviations.
    const share = recorded.filter((value) => Math.floor(value / 25_000) === quarter).length;
    expect(Math.abs(share - 500)).toBeLessThan(150);
  }
});
