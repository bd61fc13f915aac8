import type { Pooler } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import { performance } from 'node:perf_hooks';
import { classify } from './errors.js';
import { Plans } from './prepared/plans.js';
import { HiddenCode } from './session/hidden-code.js';
import { IdReaders } from './session/id-readers.js';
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
  /** Behind a pooler of unknown mode, the process that answered first. */
  readonly process?: string;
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
/** Only Pgpool-II answers this, and nothing quieter tells it from a plain TCP proxy. */
const IS_PGPOOL = 'show pool_version /* @pool/pg looks for Pgpool-II. An error here is harmless. */';
const SEQUENCES_LIFE_MS = 1000;
const SHARING_LOOK_MS = 100;

/** Linux gives no process id above 2 ** 22. Most poolers make up one of 32 bits. */
export function isMadeUpId(processId = 0): boolean {
  return processId <= 0 || processId > 2 ** 22;
}

/** What the connections of one driver have learnt about the server and the way to it. */
export class Server {
  readonly plans = new Plans();
  readonly hiddenCode = new HiddenCode();
  readonly idReaders = new IdReaders();
  /** Whether it takes the pool's reset. `undefined` until one has been tried. */
  takesReset: boolean | undefined = undefined;
  /** COMMIT AND CHAIN came with version 12, and some look-alike servers lack it. */
  takesChain = true;
  /** Some sequence hands out its numbers in blocks, which DISCARD SEQUENCES would waste. */
  cachesSequences = true;
  /** False if the login may not read the list of sequences. */
  listsSequences = true;
  /** One process has served two open connections, or two processes one, which only a transaction pooler does. */
  sharesSessions = false;
  readonly #backends = new Set<string>();
  #isPgpool: Promise<boolean> | undefined = undefined;
  #sharingSeenAt = -Infinity;
  #sequencesSeenAt = -Infinity;

  /** True once in a while, for the caller to look at the sequences again. */
  takeSequenceLook(): boolean {
    const now = performance.now();
    if (!this.listsSequences || now - this.#sequencesSeenAt < SEQUENCES_LIFE_MS) return false;
    this.#sequencesSeenAt = now;
    return true;
  }

  /** One of the pool's own connections has run DDL. */
  schemaChanged(): void {
    this.plans.revokeAll();
    this.hiddenCode.forget();
    this.idReaders.forget();
  }

  /** A statement looks as if it makes a cached sequence. That holds until the next look. */
  expectCachedSequence(): void {
    this.cachesSequences = true;
    this.#sequencesSeenAt = performance.now();
  }

  /** Once in a while, asks whether a pooler of unknown mode has moved a connection to another process. */
  async lookForSharing({ process }: Backend, ask: ProbeTarget['ask']): Promise<void> {
    if (process === undefined || performance.now() - this.#sharingSeenAt < SHARING_LOOK_MS) return;
    this.#sharingSeenAt = performance.now();
    const row = await ask(PROBE).catch(unlessLost);
    // Another server's process proves nothing: a proxy may balance reads, or have failed over.
    if (row !== undefined && process.endsWith(` ${row[2]}`))
      this.sharesSessions ||= process !== `${row[0]} ${row[2]}`;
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
    const mayBePgpool = isOwnProcess
      ? Number(port) !== (target.localPort ?? 0)
      : !isMadeUpId(target.processId);
    if (mayBePgpool && ((await this.#askIfPgpool(target)) ?? isOwnProcess))
      return { route: 'session', balancesReads: true };
    if (isOwnProcess) return { route: 'direct', serverStart, role };

    const backend = `${processId} ${serverStart}`;
    this.sharesSessions ||= this.#backends.has(backend);
    this.#backends.add(backend);
    target.onClosing(() => this.#backends.delete(backend));
    return { route: 'unknown', process: backend };
  }

  /** One connection asks for all, because PostgreSQL logs the question as an error. */
  async #askIfPgpool(target: ProbeTarget): Promise<boolean | undefined> {
    for (let asked; (asked = this.#isPgpool) !== undefined;) {
      const answer = await asked.catch(ignore);
      if (answer !== undefined) return answer;
      if (this.#isPgpool === asked) this.#isPgpool = undefined;
    }
    if (!target.isUnused()) return undefined;
    return (this.#isPgpool = target.ask(IS_PGPOOL).catch(unlessLost).then(Boolean));
  }
}

/** A statement that the server refuses is no reason to give up the connection. */
export function unlessLost(error: unknown): undefined {
  if (classify(error) === 'lost') throw error;
  return undefined;
}
