import type { Environment } from '../environment.js';
import { isUnreachable } from '../errors.js';
import type { Bag } from './bag.js';
import type { Connector } from './connector.js';
import type { Dialer } from './dialer.js';
import type { Entry } from './entry.js';
import type { Faults } from './faults.js';
import type { Heartbeat } from './heartbeat.js';

const LOOK_EVERY_MS = 1000;
/** A link may be silent under a statement for this long before the server is asked about it. */
const SILENT_MS = 8000;
const QUESTION_MS = 5000;
/** One bad answer may have crossed the statement's reply, so a second one is needed, this much later. */
const ASK_AGAIN_MS = 2000;
/** A socket counts a large statement as sent at once, and the server is idle until it has all of it. */
const SLOWEST_UPLINK_BYTES_PER_MS = 16;

interface Parts {
  readonly bag: Bag;
  readonly connector: Connector;
  readonly dialer: Dialer;
  readonly faults: Faults;
  readonly heartbeat: Heartbeat;
}

interface Silence {
  readonly traffic: number;
  readonly sinceAwakeMs: number;
  askAtAwakeMs: number;
  hadBadAnswer: boolean;
}

/** Tells a slow statement from a link that has died without a word, by asking over another connection. */
export class LinkWatchdog {
  readonly #env: Environment;
  readonly #parts: Parts;
  readonly #silences = new WeakMap<Entry, Silence>();
  #lookAtAwakeMs = 0;
  #asking = false;

  constructor(env: Environment, parts: Parts) {
    this.#env = env;
    this.#parts = parts;
  }

  review(): void {
    const { bag, heartbeat } = this.#parts;
    if (heartbeat.awakeMs < this.#lookAtAwakeMs) return;
    this.#lookAtAwakeMs = heartbeat.awakeMs + LOOK_EVERY_MS;
    const silent = [...bag.entries].flatMap((entry) => {
      const silence = this.#silenceOf(entry);
      if (silence === undefined || heartbeat.awakeMs < silence.askAtAwakeMs) return [];
      const uploadMs = entry.session.bytesUnderWay() / SLOWEST_UPLINK_BYTES_PER_MS;
      silence.askAtAwakeMs = Math.max(silence.askAtAwakeMs, silence.sinceAwakeMs + uploadMs);
      return heartbeat.awakeMs < silence.askAtAwakeMs ? [] : [{ entry, silence }];
    });
    if (silent.length > 0 && !this.#asking) void this.#ask(silent);
  }

  /** The same object for as long as the connection awaits a reply and no byte moves. */
  #silenceOf(entry: Entry): Silence | undefined {
    const traffic = entry.session.awaitsReply()
      ? this.#env.driver.link?.traffic?.(entry.connection)
      : undefined;
    if (traffic === undefined) {
      this.#silences.delete(entry);
    } else if (traffic !== this.#silences.get(entry)?.traffic) {
      const sinceAwakeMs = this.#parts.heartbeat.awakeMs;
      const askAtAwakeMs = sinceAwakeMs + SILENT_MS;
      this.#silences.set(entry, { traffic, sinceAwakeMs, askAtAwakeMs, hadBadAnswer: false });
    }
    return this.#silences.get(entry);
  }

  async #ask(silent: { entry: Entry; silence: Silence }[]): Promise<void> {
    const { counters, driver } = this.#env;
    const { connector, dialer, faults, heartbeat } = this.#parts;
    const running: (boolean | undefined)[] = [];
    let reached = false as boolean;
    this.#asking = true;
    try {
      await dialer.ask(Math.max(QUESTION_MS, 3 * connector.connectMs), async (other) => {
        reached = true;
        for (const { entry } of silent) running.push(await driver.link?.isRunning?.(entry.connection, other));
      });
    } catch (error) {
      if (!reached && isUnreachable(error)) running.push(...silent.map(() => false));
    }
    this.#asking = false;

    for (const [at, { entry, silence }] of silent.entries()) {
      if (entry.isClosed() || this.#silenceOf(entry) !== silence) continue;
      const bad = running[at] === false;
      if (bad && silence.hadBadAnswer) {
        const message =
          'the link went silent under a statement, and the server is not running it or cannot be reached. ' +
          'The statement may have taken effect.';
        const error = this.#env.error('POOL_CONNECTION_LOST', message);
        counters.silentLinks++;
        entry.session.revoke(error);
        faults.lost(entry, error, 'silent');
      }
      silence.hadBadAnswer = bad;
      silence.askAtAwakeMs = heartbeat.awakeMs + (bad ? ASK_AGAIN_MS : SILENT_MS);
    }
  }
}
