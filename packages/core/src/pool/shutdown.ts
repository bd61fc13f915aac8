import type { Environment } from '../environment.js';
import { formatLease } from '../stats.js';
import type { Timer } from '../time/clock.js';
import type { Bag } from './bag.js';
import type { Closer } from './closer.js';
import type { Connector } from './connector.js';
import { describeLease } from './describe-lease.js';
import type { Entry } from './entry.js';
import type { Heartbeat } from './heartbeat.js';
import type { WaitingLine } from './waiting-line.js';

const RECLAIM_UNUSED_MS = 10_000;

interface Parts {
  readonly bag: Bag;
  readonly line: WaitingLine;
  readonly connector: Connector;
  readonly closer: Closer;
  readonly heartbeat: Heartbeat;
}

/** Serves the callers that were accepted, then closes what remains. */
export class Shutdown {
  underWay = false;
  readonly #env: Environment;
  readonly #parts: Parts;
  readonly #limits: Timer[] = [];
  /** When each borrow was last seen to do something. */
  readonly #lastUse = new Map<Entry, { turn: number; activity: number; awakeMs: number }>();
  #done: Promise<void> | undefined;
  #resolve: (() => void) | undefined;

  constructor(env: Environment, parts: Parts) {
    this.#env = env;
    this.#parts = parts;
  }

  /** New callers must be refused by now. */
  close(timeoutMs: number): Promise<void> {
    this.#done ??= new Promise((resolve) => {
      this.#resolve = resolve;
      this.underWay = true;
      this.#env.events.emit('closing', {});
      this.#parts.heartbeat.start();
      this.review();
    });
    if (this.underWay && timeoutMs !== Infinity) {
      this.#limits.push(this.#env.clock.after(timeoutMs, () => this.#force()));
    }
    return this.#done;
  }

  review(): void {
    if (!this.underWay) return;
    const { bag, closer, connector, line } = this.#parts;
    for (const entry of bag.lentEntries())
      if (this.#unusedMs(entry) >= RECLAIM_UNUSED_MS) this.#reclaim(entry);
    if (line.size > 0) return;
    for (const entry of [...bag.idle]) closer.close(entry, 'pool-closed');
    connector.abandonLogins('pool-closed');
    if (bag.entries.size + connector.opening + closer.closing === 0) this.#finish();
  }

  #unusedMs(entry: Entry): number {
    const { awakeMs } = this.#parts.heartbeat;
    const { turn, session } = entry;
    const activity = session.activity();
    let last = this.#lastUse.get(entry);
    if (
      last?.turn !== turn ||
      last.activity !== activity ||
      entry.holder === 'query' ||
      session.awaitsReply()
    )
      this.#lastUse.set(entry, (last = { turn, activity, awakeMs }));
    return awakeMs - last.awakeMs;
  }

  #reclaim(entry: Entry, error?: Error): void {
    const { events } = this.#env;
    if (entry.state === 'lent') {
      const lease = describeLease(this.#env, entry);
      if (!events.emit('reclaim', lease))
        events.warn('POOL_RECLAIMED', `close() took back ${formatLease(lease)}`);
      entry.returned();
    }
    this.#parts.closer.close(entry, 'reclaimed');
    entry.session.revoke(error);
  }

  #force(): void {
    const { bag, closer, connector, line } = this.#parts;
    const refusal = () =>
      this.#env.error('POOL_CLOSED', 'close() reached its timeoutMs before this call was done.');
    line.rejectAll(refusal);
    for (const entry of [...bag.entries]) this.#reclaim(entry, refusal());
    connector.abandonAll('pool-closed');
    closer.giveUpAll();
    this.#finish();
  }

  #finish(): void {
    if (!this.underWay) return;
    this.underWay = false;
    for (const limit of this.#limits) limit.cancel();
    this.#env.events.emit('close', {});
    this.#resolve?.();
  }
}
