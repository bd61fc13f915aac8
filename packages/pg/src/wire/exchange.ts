import type pg from 'pg';
import { serialize } from 'pg-protocol';
import { mayBeStaleStatement } from '../errors.js';
import { utils, type ActiveQuery, type Wire } from '../internals.js';
import type { Session } from '../session.js';
import type { Plan } from './plans.js';
import { decodeRow, type Field } from './row-decoder.js';
import { parseInPlace, Shape, type Parser } from './rows.js';
import type { Prepared } from './statement-cache.js';

/** The options of pg's query config that say how rows are built. */
export interface RowOptions {
  readonly rowMode?: 'array';
  readonly types?: pg.CustomTypesConfig;
}

export const RAW_TEXT = {
  rowMode: 'array',
  types: { getTypeParser: () => String },
} as const satisfies RowOptions;

const DESCRIBE = serialize.describe({ type: 'P' });
const EXECUTE = serialize.execute();
const SYNC = serialize.sync();
const NO_COLUMNS = new Shape([]);
const MOST_VALUES = 65_535;

/** One statement of an exchange, and its result. */
export class Step {
  readonly text: string;
  readonly values: readonly unknown[] | undefined;
  readonly options: RowOptions | undefined;
  plan: Plan | undefined = undefined;
  /** Messages to write just before it. */
  preface: Buffer | undefined = undefined;
  prepared: Prepared | undefined = undefined;
  /** The session's count of accepted Binds once this step's own is among them. */
  boundAt = 0;
  shape: Shape | undefined = undefined;
  parsers: Parser[] | undefined = undefined;
  integers: boolean[] | undefined = undefined;
  rows: unknown[] = [];
  tag = '';

  constructor(text: string, values: readonly unknown[] | undefined, options: RowOptions | undefined) {
    this.text = text;
    this.values = values;
    this.options = options;
  }
}

/**
 * Statements in the extended protocol, as one write with one Sync, and so one implicit transaction.
 * It takes its turn in pg's own queue, where pg's timeouts and instrumentation see it as a query.
 */
export class Exchange implements ActiveQuery {
  readonly text: string;
  readonly values: readonly unknown[] | undefined;
  callback: (error: unknown) => void;
  /** Written after the Sync, on the first try. */
  trailer: Buffer | undefined = undefined;
  /** If set, a cancel that comes before this is written, and so hits what runs ahead of it, stops it too. */
  cancelsBefore: number | undefined = undefined;
  /** The step that is running, or that failed. */
  at = 0;
  written = false;
  /** A prepared statement failed before it could run, and the plain one took its place. */
  fellBack = false;
  readonly #session: Session;
  readonly #steps: readonly Step[];
  #parserFailure: { error: unknown; at: number } | undefined = undefined;

  constructor(session: Session, steps: readonly Step[], callback: (error: unknown) => void) {
    const last = steps[steps.length - 1];
    this.text = last?.text ?? '';
    this.values = last?.values;
    this.callback = callback;
    this.#session = session;
    this.#steps = steps;
  }

  submit(): unknown {
    const { cache, cancels, client, socket } = this.#session;
    if (cancels > (this.cancelsBefore ?? cancels))
      return new Error('The statement was cancelled before it was sent');
    // Inside a transaction a stale statement would abort it, and could not be sent again.
    const usable = this.fellBack || client.getTransactionStatus() !== 'I' ? undefined : cache;
    const messages: Buffer[] = [];
    let simple = false;
    const closed = cache?.toClose.length ?? 0;
    if (closed > 0) cache?.toClose.forEach((name) => messages.push(serialize.close({ type: 'S', name })));
    try {
      let binds = this.#session.binds;
      let guarded: Set<Prepared> | undefined;
      for (const step of this.#steps) {
        const prepared = (step.prepared = step.plan && usable?.use(step.plan));
        if (step.preface !== undefined) messages.push(step.preface);
        if (closed === 0 && this.#steps.length === 1 && !prepared && !step.preface && !step.values?.length) {
          // As in pg, a bare text goes in the simple protocol, which needs no Sync.
          step.shape = undefined;
          messages.push(serialize.query(step.text));
          simple = true;
          break;
        }
        if (!prepared?.parsed) messages.push(...parse(step));
        if (prepared?.plan.sentinel !== undefined && !guarded?.has(prepared)) {
          (guarded ??= new Set()).add(prepared);
          messages.push(serialize.bind({ statement: prepared.sentinelName }));
          binds++;
        }
        step.boundAt = ++binds;
        step.shape = prepared?.shape;
        messages.push(bind(step));
        if (step.shape === undefined) messages.push(DESCRIBE);
        messages.push(EXECUTE);
        this.at++;
      }
    } catch (error) {
      // A value could not be serialised. Nothing is sent, and pg fails the query with this.
      return error ?? new Error('A query value could not be serialised');
    }
    this.at = 0;
    this.written = true;
    if (closed > 0) cache?.toClose.splice(0, closed);
    if (!simple) messages.push(SYNC);
    if (this.trailer !== undefined && !this.fellBack) messages.push(this.trailer);
    if (socket.writable) socket.write(Buffer.concat(messages));
    return undefined;
  }

  handleRowDescription({ fields }: { fields: pg.FieldDef[] }): void {
    const step = this.#steps[this.at];
    if (step !== undefined) step.shape = new Shape(fields);
  }

  /** Leaves a step's first row to pg: only then are its parsers known. */
  readRow(bytes: Buffer, start: number): Field[] | undefined {
    const step = this.#steps[this.at];
    if (step?.shape === undefined || step.parsers === undefined) return undefined;
    return decodeRow(bytes, start, (step.integers ??= step.shape.integers(step.parsers)));
  }

  handleDataRow({ fields }: { fields: Field[] }): void {
    const step = this.#steps[this.at];
    if (step?.shape === undefined || this.#parserFailure !== undefined) return;
    const { shape, options } = step;
    try {
      const parsers = (step.parsers ??= shape.parsers(options?.types ?? this.#session.internals._types));
      step.rows.push(
        options?.rowMode === 'array' ? parseInPlace(fields, parsers) : shape.toObject(fields, parsers),
      );
    } catch (error) {
      this.#parserFailure = { error, at: this.at };
    }
  }

  handleCommandComplete({ text }: { text: string }): void {
    const step = this.#steps[this.at++];
    if (step === undefined) return;
    step.tag = text;
    step.shape ??= NO_COLUMNS;
    if (step.prepared !== undefined) step.prepared.shape = step.shape;
  }

  handleEmptyQuery(): void {
    this.handleCommandComplete({ text: '' });
  }

  handleCopyInResponse(wire: Wire): void {
    wire.sendCopyFail('No source stream defined');
    // The server ignored the first Sync while it waited for data.
    wire.stream.write(SYNC);
  }

  handleCopyData(): void {
    // As with pg's own queries, COPY TO needs a stream to receive it.
  }

  handleReadyForQuery(): void {
    this.at = this.#parserFailure?.at ?? this.at;
    this.callback(this.#parserFailure?.error);
  }

  handleError(error: unknown): void {
    const { binds, cache, internals } = this.#session;
    const failed = this.#steps[this.at];
    const stale =
      this.written &&
      !this.fellBack &&
      failed?.prepared !== undefined &&
      binds < failed.boundAt &&
      mayBeStaleStatement(error);
    for (const step of this.#steps) {
      // The server skips all that follows an error, so a first Parse may not have happened.
      if (step.prepared && (step.prepared.shape === undefined || (stale && step === failed)))
        cache?.drop(step.prepared);
    }
    if (!stale || this.#steps.length > 1) return this.callback(error);

    // Nothing runs before Bind succeeds, so sending it again cannot repeat an effect.
    this.fellBack = true;
    internals._queryQueue.splice(this.trailer === undefined ? 0 : 1, 0, this);
  }
}

function parse({ text, prepared }: Step): Buffer[] {
  if (prepared === undefined) return [serialize.parse({ text })];
  const { name, sentinelName, plan } = prepared;
  prepared.parsed = true;
  const statement = serialize.parse({ name, text });
  return plan.sentinel === undefined
    ? [statement]
    : [statement, serialize.parse({ name: sentinelName, text: plan.sentinel })];
}

function bind({ values, prepared }: Step): Buffer {
  if (values !== undefined && values.length > MOST_VALUES) {
    throw new RangeError(
      `PostgreSQL takes at most ${MOST_VALUES} values in a statement, not ${values.length}`,
    );
  }
  return serialize.bind({ statement: prepared?.name, values: values as unknown[], valueMapper: toWire });
}

function toWire(value: unknown): unknown {
  return utils.prepareValue(value);
}
