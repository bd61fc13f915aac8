import type { Attributes, Counter, Histogram, Meter } from '@opentelemetry/api';
import { errorAttributes } from './attributes.js';
import { SampledHistogram } from './sampled-histogram.js';

const SECONDS = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10];
/** A stored procedure can raise any code, so their number needs a bound. */
const MOST_OUTCOMES = 64;

interface Outcome {
  readonly attributes: Attributes;
  readonly durations: SampledHistogram;
  unreported: number;
}

/** Times and counts statements, by their type of error. The count stays exact where the times are sampled. */
export class StatementMetrics {
  readonly #attributes: Attributes;
  readonly #histogram: Histogram;
  readonly #counter: Counter;
  readonly #outcomes = new Map<string | undefined, Outcome>();
  readonly #success: Outcome;

  constructor(meter: Meter, attributes: Attributes) {
    this.#attributes = attributes;
    this.#histogram = meter.createHistogram('db.client.operation.duration', {
      unit: 's',
      description: 'Time of a statement',
      advice: { explicitBucketBoundaries: SECONDS },
    });
    this.#counter = meter.createCounter('pool.statements', {
      unit: '{statement}',
      description: 'Statements run',
    });
    this.#success = this.#outcome({});
  }

  record(durationMs: number, error: unknown): void {
    const isFull = this.#outcomes.size >= MOST_OUTCOMES;
    const outcome = error === undefined ? this.#success : this.#outcome(errorAttributes(error), isFull);
    outcome.unreported++;
    outcome.durations.record(durationMs / 1000);
  }

  flush(): void {
    for (const outcome of this.#outcomes.values()) {
      this.#counter.add(outcome.unreported, outcome.attributes);
      outcome.unreported = 0;
      outcome.durations.flush();
    }
  }

  #outcome(own: Attributes & { 'error.type'?: string }, isFull = false): Outcome {
    const known = this.#outcomes.get(own['error.type']);
    if (known !== undefined) return known;
    if (isFull) return this.#outcome({ 'error.type': '_OTHER' });
    const attributes = { ...this.#attributes, ...own };
    const outcome = {
      attributes,
      durations: new SampledHistogram(this.#histogram, attributes),
      unreported: 0,
    };
    this.#outcomes.set(own['error.type'], outcome);
    return outcome;
  }
}
