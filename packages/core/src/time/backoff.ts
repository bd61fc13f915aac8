/** A delay that doubles with each failure up to a cap, less up to half, so that clients spread out. */
export function backoffMs(failures: number, firstMs: number, capMs: number, random: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), capMs) * (1 - random / 2);
}
