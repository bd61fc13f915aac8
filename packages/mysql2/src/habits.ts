import type { Statement } from '@pool/core';
import { isPlainName } from './variables.js';

const MOST_VARIABLES = 32;

/** What the connections of one driver have learned about the program and the way to its server. */
export class Habits {
  /** User variables that the program reads. Each is put back before every borrow. */
  variables: readonly string[] = [];
  /** It reads more variables, or odder ones, than that can cover. */
  needsFullResets = false;
  /** For a read that has been watched: whether it has always left the session as it was. */
  readonly leavesNoTrace = new WeakMap<Statement, boolean>();
  /** Something on the way could not take overlapping commands, which are not tried again until then. */
  noOverlapUntilMs = 0;

  reads(names: readonly string[]): void {
    const all = [...new Set([...this.variables, ...names])];
    if (all.length > MOST_VARIABLES || !names.every(isPlainName)) this.needsFullResets = true;
    else if (all.length > this.variables.length) this.variables = all;
  }
}
