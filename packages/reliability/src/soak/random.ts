import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plus } from 'pure-rand/generator/xoroshiro128plus';
import type { JumpableRandomGenerator } from 'pure-rand/types/JumpableRandomGenerator';

export class Random {
  readonly #generator: JumpableRandomGenerator;

  constructor(seed: number) {
    this.#generator = xoroshiro128plus(seed);
    // Small seeds give alike first numbers.
    this.#generator.jump();
  }

  /** Both ends are included. */
  between(from: number, to: number): number {
    return uniformInt(this.#generator, from, to);
  }

  percent(chance: number): boolean {
    return this.between(1, 100) <= chance;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const rest = [...items];
    return items.flatMap(() => rest.splice(this.between(0, rest.length - 1), 1));
  }

  /** A sequence of its own, so that one user's pace does not change what another draws. */
  fork(): Random {
    return new Random(this.between(1, 2 ** 31 - 1));
  }
}
