import { ROOT_CONTEXT, type Attributes, type Histogram } from '@opentelemetry/api';

const WINDOW_MS = 1000;
const MOST_PER_WINDOW = 500;

/**
 * Bounds what a histogram costs: the SDK takes longer over one value than the pool over a whole borrow.
 * Each window's values are all recorded or, if there are too many, a uniform random sample of them.
 */
export class SampledHistogram {
  readonly #histogram: Histogram;
  readonly #attributes: Attributes;
  readonly #reservoir = new Float64Array(MOST_PER_WINDOW);
  #seen = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(histogram: Histogram, attributes: Attributes) {
    this.#histogram = histogram;
    this.#attributes = attributes;
  }

  record(value: number): void {
    const position = this.#seen++;
    if (position === 0) this.#timer = setTimeout(() => this.flush(), WINDOW_MS).unref();
    const slot = position < MOST_PER_WINDOW ? position : Math.floor(Math.random() * this.#seen);
    if (slot < MOST_PER_WINDOW) this.#reservoir[slot] = value;
  }

  flush(): void {
    const values = this.#reservoir.subarray(0, Math.min(this.#seen, MOST_PER_WINDOW));
    clearTimeout(this.#timer);
    this.#seen = 0;
    // The active context belongs to whoever opened the window, and not to these values.
    for (const value of values) this.#histogram.record(value, this.#attributes, ROOT_CONTEXT);
  }
}
