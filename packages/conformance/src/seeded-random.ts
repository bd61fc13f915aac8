import { createHash } from 'node:crypto';

/** Gives a function that picks a whole number below its argument, the same ones for the same seed. */
export function seededRandom(seed: number): (below: number) => number {
  let draws = 0;
  return (below) => createHash('sha256').update(`${seed}/${draws++}`).digest().readUInt32BE() % below;
}
