import type { Pooler } from '@pool/core';
import { performance } from 'node:perf_hooks';
import { classify } from './errors.js';
import { Plans } from './prepared/plans.js';
import type { TextRow } from './wire/rows.js';

/** What lies between one connection and its server process. */
export type Route =
  | 'direct'
  /** A pooler that keeps the server's session for one client. */
  | 'session'
  | 'transaction'
  /** A pooler of either kind, or a server that only speaks PostgreSQL's protocol. */
  | 'unknown';

export interface Backend {
  readonly route: Route;
  /** Tells one server from another, and from itself before a restart. */
  readonly serverStart?: string | null | undefined;
  /** The role that a new session has, or `'none'`. */
  readonly role?: string | null | undefined;
  /** Pgpool-II may send any statement to a replica, unless its transaction has written. */
  readonly balancesReads?: boolean;
}

export interface ProbeTarget {
  readonly processId: number | undefined;
  readonly localPort: number | undefined;
  ask(text: string): Promise<TextRow | undefined>;
  /** False once a borrower has sent something, whose transaction a refused statement could abort. */
  isUnused(): boolean;
  /** Registers what to do as soon as the connection begins to close. */
  onClosing(forget: () => void): void;
}

const PROBE = `select pg_catalog.pg_backend_pid(), pg_catalog.inet_client_port(),
  pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time()), pg_catalog.current_setting('role')`;
const SEQUENCES_LIFE_MS = 1000;

/** What the connections of one driver have learnt about the server and the way to it. */
export class Server {
  readonly plans = new Plans();
  /** Whether it takes the pool's reset. `undefined` until one has been tried. */
  takesReset: boolean | undefined = undefined;
  /** COMMIT AND CHAIN came with version 12, and some look-alike servers lack it. */
  takesChain = true;
  /** The user allows prepared statements, so the pool may prepare its own too. */
  allowsPreparing = false;
  /** Some sequence hands out its numbers in blocks, which DISCARD SEQUENCES would waste. */
  cachesSequences = true;
  /** Two open connections have been served by one process, which only a transaction pooler does. */
  sharesSessions = false;
  readonly #backends = new Set<string>();
  #isPgpool: boolean | undefined = undefined;
  #sequencesSeenAt = -Infinity;

  /** True once in a while, for the caller to look at the sequences again. */
  takeSequenceLook(): boolean {
    const now = performance.now();
    if (now - this.#sequencesSeenAt < SEQUENCES_LIFE_MS) return false;
    this.#sequencesSeenAt = now;
    return true;
  }

  /** Rejects only if the link is lost. */
  async probe(target: ProbeTarget, pooler: Pooler): Promise<Backend> {
    if (pooler === 'transaction') return { route: pooler };
    if (pooler === 'session') return { route: pooler, balancesReads: true };
    const row = await target.ask(PROBE).catch(unlessLost);
    const [processId, port, serverStart, role] = row ?? [];
    if (pooler === 'none') return { route: 'direct', serverStart, role };
    if (row === undefined) return { route: 'unknown' };

    // Most poolers make up the process id that they give at login. Pgpool-II does not, and has to be asked.
    const isOwnProcess = Number(processId) === target.processId;
    if (!isOwnProcess || Number(port) !== (target.localPort ?? 0)) {
      if (target.isUnused())
        this.#isPgpool ??= (await target.ask('show pool_version').catch(unlessLost)) !== undefined;
      if (this.#isPgpool ?? isOwnProcess) return { route: 'session', balancesReads: true };
    }
    if (isOwnProcess) return { route: 'direct', serverStart, role };

    const backend = `${processId} ${serverStart}`;
    this.sharesSessions ||= this.#backends.has(backend);
    this.#backends.add(backend);
    target.onClosing(() => this.#backends.delete(backend));
    return { route: 'unknown' };
  }
}

/** A statement that the server refuses is no reason to give up the connection. */
export function unlessLost(error: unknown): undefined {
  if (classify(error) === 'lost') throw error;
  return undefined;
}
