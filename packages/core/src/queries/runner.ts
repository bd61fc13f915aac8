import type { QueryResult } from '../driver.js';
import type { Engine } from '../engine.js';
import { ignore } from '../errors.js';
import type { Entry } from '../lending/entry.js';
import { bounded, sleep } from '../time/deadline.js';
import type { PendingCall, Watch } from '../time/watch.js';
import { watchLimits, type Limits } from './limits.js';
import type { Request } from './request.js';

/** A cancel that overtakes its statement is lost, so it is repeated until the statement ends. */
const CANCEL_AGAIN_MS = 250;

/** Sends a statement once its turn has come. It may refuse by throwing. */
export type Send = (job: Job) => Promise<QueryResult>;

export class Job implements PendingCall {
  /** Without one, the job only waits for the connection to settle. */
  readonly request: Request | undefined;
  next: Job | undefined;
  answered = false;
  watch: Watch | undefined;
  /** Settles when the driver has finished with the statement. */
  sent: Promise<void> | undefined;
  readonly #runner: Runner;
  readonly #resolve: (result: QueryResult) => void;
  readonly #reject: (reason: unknown) => void;

  constructor(
    runner: Runner,
    request: Request | undefined,
    resolve: (result: QueryResult) => void,
    reject: (reason: unknown) => void,
  ) {
    this.#runner = runner;
    this.request = request;
    this.#resolve = resolve;
    this.#reject = reject;
  }

  succeed(result: QueryResult): void {
    this.answered = true;
    this.watch?.stop();
    this.#resolve(result);
  }

  fail(reason: unknown): void {
    this.answered = true;
    this.watch?.stop();
    this.#reject(reason);
  }

  interrupt(reason: unknown): void {
    this.fail(reason);
    this.#runner.cancel(this);
  }

  timeOut(): void {
    this.interrupt(this.#runner.engine.queryTimedOut());
  }
}

/** Runs one borrow's statements in order, one at a time, and cancels those whose caller gave up. */
export class Runner {
  readonly engine: Engine;
  /** True from an interruption until nothing is left to run. */
  interrupted = false;
  readonly #entry: Entry;
  readonly #send: Send;
  #current: Job | undefined;
  #last: Job | undefined;
  #cancelling = false;

  constructor(engine: Engine, entry: Entry, send: Send) {
    this.engine = engine;
    this.#entry = entry;
    this.#send = send;
  }

  get busy(): boolean {
    return this.#current !== undefined;
  }

  run(request: Request | undefined, limits: Limits | undefined): Promise<QueryResult> {
    return new Promise((resolve, reject) => {
      const job = new Job(this, request, resolve, reject);
      if (limits !== undefined) job.watch = watchLimits(this.engine, limits, job);
      const last = this.#last;
      this.#last = job;
      if (last === undefined) this.#start(job);
      else last.next = job;
    });
  }

  rejectAll(error: unknown): void {
    for (let job = this.#current; job !== undefined; job = job.next) job.fail(error);
  }

  /** Nothing else is sent until the cancel is over, so that it cannot hit a later statement. */
  cancel(job: Job): void {
    if (job !== this.#current || job.sent === undefined) return;
    const { clock, closer, settings } = this.engine;
    const entry = this.#entry;
    const statementEnded = job.sent.then(() => true);
    this.interrupted = this.#cancelling = true;
    const stop = async () => {
      do await closer.cancel(entry);
      while (!(await Promise.race([statementEnded, sleep(clock, CANCEL_AGAIN_MS)])) && !entry.isClosed());
    };
    bounded(clock, settings.validationTimeoutMs, 'the cancel', stop)
      .catch((error: unknown) => closer.close(entry, 'cancel-failed', error))
      .finally(() => {
        this.#cancelling = false;
        this.#advance(job);
      })
      .catch(ignore);
  }

  #start(job: Job): void {
    let reply: Promise<QueryResult>;
    this.#current = job;
    try {
      reply = this.#send(job);
    } catch (error) {
      reply = Promise.reject(error);
    }
    job.sent = reply.then(
      (result) => {
        if (job.request !== undefined) this.#entry.aliveAt = this.engine.clock.recent();
        job.succeed(result);
        this.#advance(job);
      },
      (error: unknown) => {
        this.engine.faults.statementFailed(this.#entry, error);
        job.fail(error);
        this.#advance(job);
      },
    );
  }

  #advance(done: Job): void {
    if (this.#cancelling || done !== this.#current) return;
    let next = done.next;
    while (next?.answered) next = next.next;
    if (next !== undefined) return this.#start(next);
    this.#current = this.#last = undefined;
    this.interrupted = false;
  }
}
