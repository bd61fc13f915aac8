import type { Entry } from './entry.js';

/** Follows which connections could be taken for another pool. */
export interface IdleWatcher {
  cameIdle(entry: Entry): void;
  /** It has been lent or closed. */
  taken(entry: Entry): void;
}

/** Which open connections are idle or lent. Synchronous, with no I/O. */
export class Bag {
  readonly entries = new Set<Entry>();
  /** A stack: the most recently used entry is last, so that the others can age out. */
  readonly idle: Entry[] = [];
  lent = 0;
  /** The part of `lent` that callers of low priority have. */
  lentLow = 0;
  private readonly watcher: IdleWatcher | undefined;

  constructor(watcher: IdleWatcher | undefined) {
    this.watcher = watcher;
  }

  putIdle(entry: Entry): void {
    const { idle } = this;
    entry.moveTo('idle');
    // An entry that is back from a keepalive probe returns to its old place.
    let place = idle.length;
    while (place > 0 && (idle[place - 1]?.idleSince ?? 0) > entry.idleSince) place--;
    if (place === idle.length) idle.push(entry);
    else idle.splice(place, 0, entry);
    this.watcher?.cameIdle(entry);
  }

  get newestIdle(): Entry | undefined {
    return this.idle.length === 0 ? undefined : this.idle[this.idle.length - 1];
  }

  /** Takes an entry out of the idle stack or the lent count. */
  reserve(entry: Entry): void {
    if (entry.state === 'lent') this.lent--;
    else if (entry === this.newestIdle) this.idle.pop();
    else if (entry.state === 'idle') this.idle.splice(this.idle.indexOf(entry), 1);
    entry.moveTo('reserved');
  }

  markLent(entry: Entry): void {
    this.reserve(entry);
    entry.moveTo('lent');
    this.lent++;
    this.watcher?.taken(entry);
  }

  setLowPriority(entry: Entry, low: boolean): void {
    this.lentLow += Number(low) - Number(entry.lowPriority);
    entry.setLowPriority(low);
  }

  remove(entry: Entry): void {
    this.reserve(entry);
    this.setLowPriority(entry, false);
    this.entries.delete(entry);
    entry.moveTo('closed');
    this.watcher?.taken(entry);
  }

  /** Oldest lease first. */
  lentEntries(): Entry[] {
    return [...this.entries].filter((entry) => entry.state === 'lent').sort((a, b) => a.lentAt - b.lentAt);
  }
}
