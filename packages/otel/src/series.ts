import type { Attributes, Counter, Meter } from '@opentelemetry/api';

export interface Definition<Stats> {
  name: string;
  unit: string;
  description: string;
  read: (stats: Stats) => number;
  attributes?: Attributes;
}

/** Levels rise and fall, totals only rise, and gauges are levels that must not be added up. */
export type Definitions<Stats> = Record<'levels' | 'totals' | 'gauges', Definition<Stats>[]>;

export function define<Stats>(
  name: string,
  unit: string,
  description: string,
  read: Definition<Stats>['read'],
): Definition<Stats> {
  return { name, unit, description, read };
}

/** Calls `flush` whenever the SDK collects, until the returned function is called. */
export function onCollection(meter: Meter, flush: () => void): () => void {
  // Observes nothing, and so is never exported. Its callback is the API's only notice of a collection.
  const collection = meter.createObservableGauge('pool.collection');
  collection.addCallback(flush);
  return () => collection.removeCallback(flush);
}

interface Series<Stats> {
  read: Definition<Stats>['read'];
  report(value: number): void;
}

/** The series that one `stats()` feeds. Totals count from `start`. */
export class SeriesSet<Stats> {
  readonly #levels: Series<Stats>[];
  readonly #totals: Series<Stats>[];

  constructor(
    meter: Meter,
    common: Attributes,
    { levels, totals, gauges }: Definitions<Stats>,
    start: Stats,
  ) {
    // Follows a figure by adding its changes, so that pools of one name add up and a total never falls.
    function sum(counter: Counter, { read, attributes }: Definition<Stats>, reported: number): Series<Stats> {
      const all = { ...common, ...attributes };
      return {
        read,
        report(value) {
          counter.add(value - reported, all);
          reported = value;
        },
      };
    }
    function gauge(definition: Definition<Stats>): Series<Stats> {
      const instrument = meter.createGauge(definition.name, definition);
      return { read: definition.read, report: (value) => instrument.record(value, common) };
    }
    this.#levels = [
      ...levels.map((it) => sum(meter.createUpDownCounter(it.name, it), it, 0)),
      ...gauges.map(gauge),
    ];
    this.#totals = totals.map((it) => sum(meter.createCounter(it.name, it), it, it.read(start)));
  }

  update(stats: Stats): void {
    for (const series of [...this.#levels, ...this.#totals]) series.report(series.read(stats));
  }

  /** Sets the levels to 0. */
  end(): void {
    for (const level of this.#levels) level.report(0);
  }
}
