import type { Engine } from '../engine.js';
import type { Entry } from '../lending/entry.js';
import { describeLease, formatLease } from '../stats.js';
import type { Timer } from '../time/clock.js';

const RECLAIM_UNUSED_MS = 10_000;

/** Serves the callers that were accepted, then closes what remains. */
export class Shutdown {
  underWay = false;
  readonly #engine: Engine;
  readonly #limits: Timer[] = [];
  /** When each borrow was first seen by the shutdown, by its entry. */
  readonly #seen = new Map<Entry, { turn: number; awakeMs: number }>();
  #done: Promise<void> | undefined;
  #resolve: (() => void) | undefined;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  close(timeoutMs: number): Promise<void> {
    this.#done ??= new Promise((resolve) => this.#begin(resolve));
    if (this.underWay && timeoutMs !== Infinity) {
      this.#limits.push(this.#engine.clock.after(timeoutMs, () => this.#force()));
    }
    return this.#done;
  }

  review(): void {
    if (!this.underWay) return;
    const { bag, closer, connector, lender } = this.#engine;
    for (const entry of bag.lentEntries())
      if (this.#unusedMs(entry) >= RECLAIM_UNUSED_MS) this.#reclaim(entry);
    if (lender.queue.size > 0) return;
    for (const entry of [...bag.idle]) closer.close(entry, 'pool-closed');
    connector.abandonAll('pool-closed');
    if (bag.entries.size + connector.opening + closer.closing === 0) this.#finish();
  }

  #begin(resolve: () => void): void {
    const engine = this.#engine;
    const refusal = () => engine.error('POOL_CLOSED', 'closed while this caller waited.');
    this.#resolve = resolve;
    this.underWay = engine.closing = true;
    engine.gate.held.rejectAll(refusal);
    engine.connector.failReadiness(refusal());
    engine.pulse.start();
    this.review();
  }

  #unusedMs(entry: Entry): number {
    const { awakeMs } = this.#engine.pulse;
    let seen = this.#seen.get(entry);
    if (seen?.turn !== entry.turn) this.#seen.set(entry, (seen = { turn: entry.turn, awakeMs }));
    if (entry.holder === 'query') return 0;
    return Math.min(awakeMs - seen.awakeMs, entry.session?.unusedMs(awakeMs) ?? Infinity);
  }

  #reclaim(entry: Entry): void {
    const { closer, events } = this.#engine;
    const lease = describeLease(this.#engine, entry);
    if (!events.emit('reclaim', lease))
      events.warn('POOL_RECLAIMED', `close() took back ${formatLease(lease)}`);
    entry.turn++;
    if (entry.session !== undefined) entry.session.ended = true;
    closer.close(entry, 'reclaimed');
  }

  #force(): void {
    const engine = this.#engine;
    const { bag, batcher, closer, connector, lender } = engine;
    const refusal = () =>
      engine.error('POOL_CLOSED', 'close() reached its timeoutMs before this call was done.');
    lender.queue.rejectAll(refusal);
    batcher.rejectAll(refusal);
    for (const entry of [...bag.entries]) {
      if (entry.state === 'lent') this.#reclaim(entry);
      else closer.close(entry, 'reclaimed');
      entry.session?.runner.rejectAll(refusal());
    }
    connector.abandonAll('pool-closed');
    closer.giveUpAll();
    this.#finish();
  }

  #finish(): void {
    if (!this.underWay) return;
    this.underWay = false;
    for (const limit of this.#limits) limit.cancel();
    this.#engine.housekeeper.stop();
    this.#engine.events.emit('close', {});
    this.#resolve?.();
  }
}
