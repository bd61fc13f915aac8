import type { Statement } from '@pool/core';

/** What the connections of one driver have learned about the program and the way to its server. */
export class Habits {
  /** For a read that has been watched: whether it has always left the session as it was. */
  readonly leavesNoTrace = new WeakMap<Statement, boolean>();
  /** Reads whose wait a cancel has cut short. Alone, they are not cancelled. */
  readonly waiting = new WeakSet<Statement>();
  /** Something on the way could not take overlapping commands, which are not tried again until then. */
  noOverlapUntilMs = 0;
}
