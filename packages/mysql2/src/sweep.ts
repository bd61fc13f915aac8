import type { ConnectContext } from '@pool/core';
import type { Origin } from './origin.js';
import type { Pipeline } from './pipeline.js';
import { executePacket, queryPacket } from './protocol.js';
import type { Server } from './server.js';
import type { StatementCache } from './statement-cache.js';

/** Preparing spares the server much of a sweep's work, but every reset drops the statement. */
const RUNS_BEFORE_PREPARING = 32;

interface Parts {
  readonly pipeline: Pipeline;
  readonly statements: StatementCache;
  readonly context: ConnectContext;
}

/**
 * Clears what a trigger or view may leave unreported, and keeps prepared statements. No server reports a variable
 * that stored code assigns with `:=` or INTO, so a sweep passes only if the session has just the pool's own.
 */
export class Sweep {
  readonly #parts: Parts;
  readonly #server: Server;
  readonly #origin: Origin;
  /** By the number of variables that the session should have. */
  readonly #texts: string[] = [];
  #runsAsText = 0;

  constructor(parts: Parts, server: Server, origin: Origin) {
    this.#parts = parts;
    this.#server = server;
    this.#origin = origin;
  }

  /** Send no reset until `done` is called. */
  run(variables: number, done: (error: Error | null, passed: boolean) => void): void {
    const { pipeline, statements, context } = this.#parts;
    const text = (this.#texts[variables] ??= this.#textFor(variables));
    const prepared = statements.get(text);
    if (prepared !== undefined) return pipeline.check(executePacket(prepared.id), done);
    const mayPrepare = context.statementCache && pipeline.overlaps;
    if (mayPrepare && ++this.#runsAsText % RUNS_BEFORE_PREPARING === 0) statements.keep(text);
    pipeline.check(queryPacket(text, pipeline.hasQueryAttributes), done);
  }

  /** The reply to a DO is one packet, whose only room for an answer is its count of warnings. */
  #textFor(variables: number): string {
    const locks = this.#origin.holdsLocks ? '' : 'release_all_locks(), ';
    const count = `(select count(*) from ${this.#server.variablesTable})`;
    return `do ${locks}last_insert_id(0), cast(if(${count} = ${variables}, '0', 'x') as signed)`;
  }
}
