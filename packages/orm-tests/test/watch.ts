import { afterEach, beforeEach, expect, vi } from 'vitest';

export const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 20 });

/** Fails any test during which the process warns. A `close()` that waits 10 s for a lost lease warns too. */
export function forbidWarnings() {
  const warnings = [];
  const note = (warning) => warnings.push(warning.message);
  beforeEach(() => void process.on('warning', note));
  afterEach(async () => {
    await new Promise(setImmediate);
    process.off('warning', note);
    expect(warnings.splice(0)).toEqual([]);
  });
}
