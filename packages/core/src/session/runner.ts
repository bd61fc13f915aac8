import type { Environment } from '../environment.js';
import { Deadline } from '../time/deadline.js';
import type { PendingCall, Watch } from '../time/watch.js';
import { watchLimits, type Limits } from './limits.js';
import { Request } from './request.js';

/** A statement, or other work that needs the connection to itself. */
export type Task = Request | (() => Promise<unknown>);

/** The borrow whose tasks a runner orders. */
export interface RunnerHost {
  /** Sends a statement once its turn has come. It may refuse by throwing. */
  send(request: Request, job: { readonly answered: boolean }): Promise<unknown>;
  succeeded(request: Request): void;
  failed(error: unknown): void;
  /** Stops what is running. Resolves, and never rejects, once no cancel can hit a later statement. */
  cancel(ended: Promise<unknown>): Promise<void>;
}

class Job implements PendingCall {
  readonly task: Task;
  readonly limits: Limits | undefined;
  next: Job | undefined = undefined;
  answered = false;
  watch: Watch | undefined = undefined;
  /** From `queryTimeoutMs`. */
  deadline: Deadline | undefined = undefined;
  /** Settles when the driver has finished with the statement. */
  sent: Promise<void> | undefined = undefined;
  private readonly runner: Runner;
  private readonly resolve: (result: never) => void;
  private readonly reject: (reason: unknown) => void;

  constructor(
    runner: Runner,
    task: Task,
    limits: Limits | undefined,
    resolve: (result: never) => void,
    reject: (reason: unknown) => void,
  ) {
    this.runner = runner;
    this.task = task;
    this.limits = limits;
    this.resolve = resolve;
    this.reject = reject;
  }

  succeed(result: unknown): void {
    this.finish();
    this.resolve(result as never);
  }

  fail(reason: unknown): void {
    this.finish();
    this.reject(reason);
  }

  interrupt(reason: unknown): void {
    this.fail(reason);
    this.runner.cancel(this);
  }

  timeOut(): void {
    this.interrupt(this.runner.env.queryTimedOut());
  }

  private finish(): void {
    this.answered = true;
    this.watch?.stop();
    this.deadline?.cancel();
  }
}

/** Runs one borrow's statements in order, one at a time, and cancels those whose caller gave up. */
export class Runner {
  readonly env: Environment;
  /** True from an interruption until nothing is left to run. */
  interrupted = false;
  private readonly host: RunnerHost;
  private current: Job | undefined = undefined;
  private last: Job | undefined = undefined;
  private cancelling = false;

  constructor(env: Environment, host: RunnerHost) {
    this.env = env;
    this.host = host;
  }

  get busy(): boolean {
    return this.current !== undefined;
  }

  get running(): Task | undefined {
    return this.current?.task;
  }

  run<T>(task: Task, limits: Limits | undefined): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const job = new Job(this, task, limits, resolve, reject);
      if (limits !== undefined) job.watch = watchLimits(this.env, limits, job);
      const { last } = this;
      this.last = job;
      if (last === undefined) return this.start(job);
      last.next = job;
      if (task instanceof Request) task.rememberCaller();
    });
  }

  rejectAll(error: unknown): void {
    for (let job = this.current; job !== undefined; job = job.next) job.fail(error);
  }

  /** Gives up on the task that is running, if it is this one. */
  interrupt(task: Task, reason: unknown): void {
    if (this.current?.task === task && !this.current.answered) this.current.interrupt(reason);
  }

  /** Nothing else is sent until the cancel is over, so that it cannot hit a later statement. */
  cancel(job: Job): void {
    if (job !== this.current || job.sent === undefined) return;
    this.interrupted = this.cancelling = true;
    void this.host.cancel(job.sent).then(() => {
      this.cancelling = false;
      this.advance(job);
    });
  }

  private start(job: Job): void {
    const { task } = job;
    let reply: Promise<unknown>;
    this.current = job;
    try {
      reply = task instanceof Request ? this.send(task, job) : task();
    } catch (error) {
      reply = Promise.reject(error);
    }
    job.sent = reply.then(
      (result) => {
        if (task instanceof Request) this.host.succeeded(task);
        job.succeed(result);
        this.advance(job);
      },
      (error: unknown) => {
        this.host.failed(error);
        job.fail(error);
        this.advance(job);
      },
    );
  }

  private send(request: Request, job: Job): Promise<unknown> {
    const { clock, config } = this.env;
    if (config.queryTimeoutMs !== Infinity && job.limits?.timed !== true) {
      const expire = () => job.interrupt(this.env.queryTimedOut('queryTimeoutMs'));
      job.deadline = new Deadline(clock, clock.now() + config.queryTimeoutMs, expire);
    }
    return this.host.send(request, job);
  }

  private advance(done: Job): void {
    if (this.cancelling || done !== this.current) return;
    let next = done.next;
    while (next?.answered) next = next.next;
    if (next === undefined) {
      this.current = this.last = undefined;
      this.interrupted = false;
    } else if (next.task instanceof Request) {
      next.task.inCaller(this.start.bind(this, next));
    } else {
      this.start(next);
    }
  }
}
