/** Deeper than this, a value is a cycle, which the driver will refuse. */
const DEEPEST = 100;

/** Copies the plain data in a value that has to wait, so that it is sent as it was at the call. */
export function snapshot(value: unknown, depth = 0): unknown {
  if (typeof value !== 'object' || value === null || depth > DEEPEST) return value;
  if (value instanceof Date)
    return Object.defineProperties(new Date(value), Object.getOwnPropertyDescriptors(value));
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (Array.isArray(value)) return value.map((item) => snapshot(item, depth + 1));
  if (Object.getPrototypeOf(value) !== Object.prototype || Object.getOwnPropertySymbols(value).length > 0)
    return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, snapshot(item, depth + 1)]));
}

/** About how many bytes a value takes to send. */
export function sizeOf(root: unknown): number {
  const seen = new Set<object>();
  const sizeAt = (value: unknown, depth: number): number => {
    if (typeof value === 'string') return Buffer.byteLength(value);
    if (ArrayBuffer.isView(value)) return value.byteLength;
    if (typeof value !== 'object' || value === null || depth > DEEPEST || seen.has(value)) return 8;
    seen.add(value);
    let size = 0;
    for (const item of Array.isArray(value) ? (value as unknown[]) : Object.entries(value).flat())
      size += sizeAt(item, depth + 1);
    return size;
  };
  return sizeAt(root, 0);
}
