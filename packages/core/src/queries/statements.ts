import type { Driver, Statement } from '../driver.js';
import type { Engine } from '../engine.js';
import { Classifier, type StatementKind, type StatementTraits } from './classify.js';
import { standardDialect, type Dialect } from './dialect.js';
import { SqlCompiler } from './sql.js';

const GENERATION_SIZE = 1000;
const LONGEST_KEPT_TEXT = 20_000;
/** Quick runs that a new read must show before it joins a batch. */
const FIRST_PROBATION = 3;

/** A statement with its record in this pool. */
export class TrackedStatement implements Statement {
  readonly text: string;
  /** What the text alone says. `kind` and `harmless` also take in the survey with the number `surveyed`. */
  readonly traits: StatementTraits;
  surveyed = 0;
  kind: StatementKind;
  harmless: boolean;
  readonly preparable: boolean;
  seenBefore = false;
  /** Recent time per run, alone or as its share of a batch. */
  costMs = 0;
  /** Quick runs alone that are still needed before it is batched. */
  probation = FIRST_PROBATION;
  /** Batches that it has broken lately, and when it last did. */
  strikes = 0;
  struckAt = -Infinity;

  constructor(text: string, traits: StatementTraits) {
    this.text = text;
    this.traits = traits;
    this.kind = traits.kind;
    this.harmless = traits.harmless;
    this.preparable = traits.preparable;
  }
}

interface QueryCapability {
  readonly dialect: Dialect;
  readonly query: NonNullable<Driver<unknown>['query']>;
  readonly compiler: SqlCompiler;
}

/** Remembers recent statements, so that each text is classified once. */
export class Statements {
  readonly #engine: Engine;
  #classifier: Classifier | undefined;
  #capability: QueryCapability | undefined;
  // Two generations bound the memory, and a hit on a hot statement costs a single lookup.
  #young = new Map<string, TrackedStatement>();
  #old = new Map<string, TrackedStatement>();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  /** Throws for a driver that cannot run queries. */
  capability(): QueryCapability {
    if (this.#capability !== undefined) return this.#capability;
    const { driver } = this.#engine;
    if (driver.query === undefined) {
      throw this.#engine.error(
        'POOL_UNSUPPORTED',
        `the ${driver.name} driver has no query(). Use lease.connection.`,
      );
    }
    const dialect = driver.dialect ?? standardDialect;
    return (this.#capability = {
      dialect,
      query: driver.query.bind(driver),
      compiler: new SqlCompiler(dialect),
    });
  }

  lookUp(text: string): TrackedStatement {
    const keep = text.length <= LONGEST_KEPT_TEXT;
    let statement = keep ? this.#young.get(text) : undefined;
    if (statement !== undefined) {
      statement.seenBefore = true;
      return statement;
    }
    this.#classifier ??= new Classifier((this.#engine.driver.dialect ?? standardDialect).syntax);
    statement =
      (keep ? this.#old.get(text) : undefined) ?? new TrackedStatement(text, this.#classifier.classify(text));
    if (this.#young.size >= GENERATION_SIZE) {
      this.#old = this.#young;
      this.#young = new Map();
    }
    if (keep) this.#young.set(text, statement);
    return statement;
  }
}
