/** Calls `apply` with each value that is assigned to a stock pool's option. If it throws, the old value stays. */
export function onAssign<T extends object, K extends keyof T>(
  options: T,
  key: K,
  apply: (value: T[K]) => void,
): void {
  let current = options[key];
  Object.defineProperty(options, key, {
    enumerable: true,
    configurable: true,
    get: () => current,
    set(value: T[K]) {
      apply(value);
      current = value;
    },
  });
}
