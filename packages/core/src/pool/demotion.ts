import type { Environment } from '../environment.js';
import { ignore } from '../errors.js';
import type { Dialer } from './dialer.js';
import type { Entry } from './entry.js';

/** How soon to look for a writable server again. The pause doubles while none is found. */
const PAUSE_MS = { first: 500, longest: 4000 };

/** Moves the pool off a server that refuses writes, once its address leads to one that takes them. */
export class Demotion {
  readonly #env: Environment;
  readonly #dialer: Dialer;
  readonly #retireAll: () => void;
  /** The present connections lead to a server that has taken writes. */
  #wasWritable = false;
  #pauseMs = PAUSE_MS.first;
  #nextLookAt = -Infinity;

  constructor(env: Environment, dialer: Dialer, retireAll: () => void) {
    this.#env = env;
    this.#dialer = dialer;
    this.#retireAll = retireAll;
  }

  writeSucceeded(): void {
    this.#wasWritable = true;
  }

  /** Call it with a cleaned connection, so that a transaction that was read-only by choice does not count. */
  async writeRefused(entry: Entry, signal: AbortSignal): Promise<void> {
    const { clock, driver } = this.#env;
    const { replication } = driver;
    const paused = () => clock.now() < this.#nextLookAt;
    if (paused() || !(await replication?.isReadOnly(entry.connection, signal)) || paused()) return;
    this.#nextLookAt = clock.now() + this.#pauseMs;
    if (this.#wasWritable) this.#moveOn();
    else this.#lookForWritable();
  }

  /** This may be a replica on purpose, so the connections stay unless a new one would be writable. */
  #lookForWritable(): void {
    const {
      config,
      driver: { replication },
    } = this.#env;
    this.#pauseMs = Math.min(2 * this.#pauseMs, PAUSE_MS.longest);
    this.#dialer
      .ask(config.connectTimeoutMs, async (other, askSignal) => {
        if ((await replication?.isReadOnly(other, askSignal)) === false) this.#moveOn();
      })
      .catch(ignore);
  }

  #moveOn(): void {
    this.#wasWritable = false;
    this.#pauseMs = PAUSE_MS.first;
    this.#retireAll();
  }
}
