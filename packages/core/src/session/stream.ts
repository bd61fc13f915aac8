import { ignore } from '../errors.js';
import type { ActiveBorrow, BorrowFrame } from './borrow.js';
import type { Limits } from './limits.js';
import { reportFailure, reportQuery } from './report.js';
import type { Request } from './request.js';

/** A stream that was left early gets this long to close by itself, before its statement is cancelled. */
const CLOSE_GRACE_MS = 250;

type Chunks = AsyncIterator<readonly unknown[]>;

/** One `stream()`, which holds its borrow's turn from the first row until the driver has closed it. */
export class RowStream {
  awaitsReply = true;
  /** Settles, and never rejects, once the stream has been closed or cut off. */
  readonly over: Promise<void>;
  readonly #borrow: ActiveBorrow;
  readonly #request: Request;
  readonly #opened: Promise<Chunks>;
  readonly #task: () => Promise<unknown>;
  #chunks: Chunks | undefined;
  #closed: (outcome: Promise<unknown>) => void = ignore;
  #isClosing = false;
  #failure: { readonly error: unknown } | undefined;
  #failRead: (error: unknown) => void = ignore;

  constructor(borrow: ActiveBorrow, request: Request, limits: Limits | undefined, frame?: BorrowFrame) {
    const { env, queries } = borrow.context;
    if (queries.stream === undefined) throw env.unsupported('queries.stream');
    this.#borrow = borrow;
    this.#request = request;
    borrow.admit(request, frame, false);

    let opened: (chunks: Chunks) => void = ignore;
    this.#opened = new Promise((resolve) => (opened = resolve));
    this.#task = async () => {
      const closed = new Promise((resolve) => (this.#closed = resolve));
      opened((this.#chunks = await this.#open()));
      if (this.#isClosing) this.#closed(this.#return());
      await closed;
    };
    borrow.stream = this;
    this.over = borrow.runner.run(this.#task, limits).then(ignore, (error: unknown) => this.#cutOff(error));
  }

  /** Gives the rows, and closes the stream however the reader leaves. */
  async *rows<Row>(): AsyncGenerator<Row, void, undefined> {
    const { context } = this.#borrow;
    let count = 0;
    try {
      for (let chunk; (chunk = await this.#read());) {
        for (const row of chunk) {
          if (this.#failure !== undefined) throw this.#failure.error;
          count++;
          yield row as Row;
        }
      }
    } catch (error) {
      throw reportFailure(context, this.#request, error);
    } finally {
      await this.#close();
      reportQuery(context, this.#request, undefined, count);
    }
  }

  async #open(): Promise<Chunks> {
    const borrow = this.#borrow;
    const request = this.#request;
    const { env, queries } = borrow.context;
    await borrow.behindCommit;
    await borrow.session.useSettings(request.settings);
    await borrow.session.settle();
    const status = borrow.session.status();
    if (status === 'dead') throw borrow.connectionLost();
    const refusal = status === 'idle' ? borrow.afterRollback(request) : undefined;
    if (refusal !== undefined) throw refusal;
    if (env.events.wantsQueries) request.sentAt = env.clock.now();
    request.onSend?.();
    const chunks = queries.stream?.(borrow.session.entry.connection, request) as AsyncIterable<
      readonly unknown[]
    >;
    return chunks[Symbol.asyncIterator]();
  }

  /** One promise for each chunk: racing one that lasts as long as the stream would keep every chunk alive. */
  #read(): Promise<readonly unknown[] | undefined> {
    return new Promise((resolve, reject) => {
      if (this.#failure !== undefined) throw this.#failure.error;
      if (this.#borrow.ended) throw this.#borrow.refusal();
      this.#failRead = reject;
      this.awaitsReply = true;
      this.#opened
        .then((chunks) => chunks.next())
        .then(
          (next) => {
            this.awaitsReply = false;
            if (next.done) this.#borrow.succeeded(this.#request);
            resolve(next.done ? undefined : next.value);
          },
          (error: unknown) => {
            this.#borrow.failed(error);
            reject(error);
          },
        );
    });
  }

  #cutOff(error: unknown): void {
    this.#failure ??= { error };
    this.#failRead(error);
    this.#startClosing();
  }

  async #close(): Promise<void> {
    const borrow = this.#borrow;
    this.#startClosing();
    const hurry = () => borrow.runner.interrupt(this.#task, undefined);
    const timer = borrow.context.env.clock.after(CLOSE_GRACE_MS, hurry);
    await this.over;
    timer.cancel();
  }

  #startClosing(): void {
    if (this.#isClosing) return;
    this.#isClosing = true;
    this.#borrow.stream = undefined;
    if (this.#chunks !== undefined) this.#closed(this.#return());
  }

  async #return(): Promise<void> {
    await this.#chunks?.return?.();
  }
}
