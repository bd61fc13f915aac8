import type { Events, PoolObserver } from './events.js';

export type WaitEnd = ReturnType<PoolObserver['acquiring']>;

/** Joins observers into one that cannot throw into the acquire path. */
export function joinObservers(observers: readonly PoolObserver[], events: Events): PoolObserver | undefined {
  const [first, ...others] = observers;
  if (first === undefined) return undefined;
  const rest = joinObservers(others, events);
  const shielded = <T>(call: () => T): T | undefined => {
    try {
      return call();
    } catch (error) {
      events.hookFailed('an observer', error);
      return undefined;
    }
  };
  return {
    acquiring() {
      const end = shielded(() => first.acquiring());
      const endRest = rest?.acquiring();
      return (waitedMs, error) => {
        shielded(() => end?.(waitedMs, error));
        endRest?.(waitedMs, error);
      };
    },
    batched(size) {
      shielded(() => first.batched?.(size));
      rest?.batched?.(size);
    },
    released(heldMs) {
      shielded(() => first.released(heldMs));
      rest?.released(heldMs);
    },
  };
}
