/** Bytes of heap that are still reachable. */
export function liveHeap(): number {
  if (!globalThis.gc) throw new Error('Measuring the heap needs node --expose-gc');
  globalThis.gc();
  return process.memoryUsage().heapUsed;
}
