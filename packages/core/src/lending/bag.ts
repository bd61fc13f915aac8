import type { Entry } from './entry.js';

/** Which open connections are idle or lent. Synchronous, with no I/O. */
export class Bag {
  readonly entries = new Set<Entry>();
  /** A stack: the most recently used entry is last, so that the others can age out. */
  readonly idle: Entry[] = [];
  lent = 0;

  putIdle(entry: Entry): void {
    const { idle } = this;
    entry.state = 'idle';
    // An entry that is back from a keepalive probe returns to its old place.
    let place = idle.length;
    while (place > 0 && (idle[place - 1]?.idleSince ?? 0) > entry.idleSince) place--;
    if (place === idle.length) idle.push(entry);
    else idle.splice(place, 0, entry);
  }

  get newestIdle(): Entry | undefined {
    return this.idle.length === 0 ? undefined : this.idle[this.idle.length - 1];
  }

  /** Takes an entry out of the idle stack or the lent count. */
  reserve(entry: Entry): void {
    if (entry.state === 'lent') this.lent--;
    else if (entry === this.newestIdle) this.idle.pop();
    else if (entry.state === 'idle') this.idle.splice(this.idle.indexOf(entry), 1);
    entry.state = 'reserved';
  }

  markLent(entry: Entry): void {
    this.reserve(entry);
    entry.state = 'lent';
    this.lent++;
  }

  remove(entry: Entry): void {
    this.reserve(entry);
    this.entries.delete(entry);
    entry.state = 'closed';
  }

  /** Oldest lease first. */
  lentEntries(): Entry[] {
    return [...this.entries].filter((entry) => entry.state === 'lent').sort((a, b) => a.lentAt - b.lentAt);
  }
}
