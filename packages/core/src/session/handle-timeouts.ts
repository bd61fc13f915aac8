import { Deadline } from '../time/deadline.js';
import type { Request } from './request.js';
import type { Session } from './session.js';

/** Applies `queryTimeoutMs` to statements that a borrower sends through the driver's own API. */
export class HandleTimeouts {
  /** Settles when no cancel can hit a later statement. */
  cancelling: Promise<void> | undefined;
  readonly #session: Session;
  readonly #borrower: unknown;
  /** In the order in which they run. Only the first is timed. */
  readonly #pending = new Set<Request>();
  #deadline: Deadline | undefined;
  #expired: { request: Request; error: Error; ended: () => void } | undefined;

  constructor(session: Session) {
    this.#session = session;
    this.#borrower = session.borrower;
  }

  add(request: Request): void {
    if (this.#pending.add(request).size === 1) this.#timeFirst();
  }

  /** Gives the error for a statement that ran out of time. */
  finish(request: Request): Error | undefined {
    const [first] = this.#pending;
    const expired = this.#expired?.request === request ? this.#expired : undefined;
    this.#pending.delete(request);
    expired?.ended();
    if (request === first) this.#timeFirst();
    return expired?.error;
  }

  #timeFirst(): void {
    const { clock, config } = this.#session.context.env;
    const [request] = this.#pending;
    this.#deadline?.cancel();
    if (request !== undefined)
      this.#deadline = new Deadline(clock, clock.now() + config.queryTimeoutMs, () => this.#expire(request));
  }

  #expire(request: Request): void {
    const session = this.#session;
    // A handle that never reported the statement's end must not cost a later borrower anything.
    if (session.borrower !== this.#borrower || session.status() !== 'busy') return;
    const error = session.context.env.queryTimedOut('queryTimeoutMs');
    const ended = new Promise<void>((resolve) => (this.#expired = { request, error, ended: resolve }));
    const cancelling = (this.cancelling = session.cancel(ended).then(() => {
      if (this.cancelling === cancelling) this.cancelling = undefined;
    }));
  }
}
