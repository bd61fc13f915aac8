import type { Layers } from '../assemble.js';
import { PoolError } from '../errors.js';
import type { CallOptions } from '../options.js';
import type { Caller } from '../session/pool-calls.js';
import type { Lease } from '../session/queryable.js';
import { Request } from '../session/request.js';

export type PriorityFunction = () => CallOptions['priority'] | null;

/** All that a drop-in's call takes from its async context. */
export interface DropInCaller {
  readonly context: Caller;
  readonly options: CallOptions | undefined;
}

interface Habits {
  /** A stock pool's limit on its queue. */
  readonly queueLimit: number;
  readonly priority: PriorityFunction | undefined;
  readonly toStockError: ((error: PoolError) => unknown) | undefined;
}

const LOW: CallOptions = { priority: 'low' };

/** A drop-in's borrows and queries. Given no `caller`, a call is a new one, made in the current context. */
export class DropInCalls {
  /** `end()` has been called, but clients that hold no connection yet are still served. */
  ending = false;
  readonly #layers: Layers;
  readonly #habits: Habits;

  constructor(layers: Layers, habits: Habits) {
    this.#layers = layers;
    this.#habits = habits;
  }

  /** Throws what the user's functions throw. */
  readCaller(): DropInCaller {
    return { context: this.#layers.calls.readCaller(undefined), options: this.#priority() };
  }

  /** `wrap` turns the lease into the driver's client, in the same promise hop that translates an error. */
  checkOut<Client>(wrap: (lease: Lease) => Client, caller?: DropInCaller): Promise<Client> {
    const { calls, connections } = this.#layers;
    const { leaks } = connections;
    let lease: Promise<Lease>;
    try {
      this.#admit(caller);
      // eslint-disable-next-line @typescript-eslint/unbound-method -- only marks where the stack starts
      const callSite = leaks.recording ? leaks.callSite(this.checkOut) : undefined;
      lease = calls.acquire(caller ? caller.options : this.#priority(), callSite, caller?.context);
    } catch (error) {
      lease = Promise.reject(error);
    }
    return lease.then(wrap, this.#rethrow);
  }

  query(
    text: string,
    values: readonly unknown[] | undefined,
    native: object,
    caller?: DropInCaller,
  ): Promise<unknown> {
    const { calls, context } = this.#layers;
    try {
      this.#admit(caller);
      const request = new Request(context, text, values?.slice(), native);
      request.options = caller ? caller.options : this.#priority();
      return calls.query(request, caller?.context).catch(this.#rethrow);
    } catch (error) {
      return Promise.reject(error).catch(this.#rethrow);
    }
  }

  #admit(caller: DropInCaller | undefined): void {
    const { calls, connections, env } = this.#layers;
    const { bag, gate, lender } = connections;
    const isLate = this.ending && caller === undefined;
    // A stock pool's limit leaves out the callers that wait only for their own connect.
    const isFull =
      lender.waiting >= this.#habits.queueLimit + (gate.suspended ? 0 : env.config.max - bag.lent);
    if (!(isLate || isFull) || (caller ? caller.context.frame : calls.ambientFrame()) !== undefined) return;
    throw isLate
      ? env.error('POOL_CLOSED', 'closed; it takes no new callers.')
      : env.error('POOL_QUEUE_FULL', `${lender.waiting} callers are waiting.`);
  }

  #priority(): CallOptions | undefined {
    const priority: unknown = this.#habits.priority?.() ?? 'normal';
    if (priority === 'normal') return undefined;
    if (priority === 'low') return LOW;
    const message = "the priority function must give 'low', 'normal' or undefined.";
    throw this.#layers.env.error('POOL_INVALID_OPTION', message);
  }

  readonly #rethrow = (error: unknown): never => {
    const { toStockError } = this.#habits;
    throw error instanceof PoolError && toStockError !== undefined ? toStockError(error) : error;
  };
}
