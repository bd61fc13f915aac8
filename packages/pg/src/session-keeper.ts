import { PoolError, type ConnectContext, type SessionCapability } from '@pool/core';
import { errorField, ignore } from '@pool/core/adapter';
import { performance } from 'node:perf_hooks';
import { setImmediate, setTimeout } from 'node:timers/promises';
import type { PgConnection } from './connection.js';
import { PooledSession } from './pooled-session.js';
import { isMadeUpId, unlessLost, type Backend } from './server.js';
import { CACHED_SEQUENCES, DISCARD_SEQUENCES, Reset, USERS_STATEMENTS } from './session/reset.js';
import { NO_SET_UP, readSetUp, type SetUp } from './session/set-up.js';
import type { Script } from './wire/script.js';

const PROBE_WAIT_MS = { likelyPooler: 50, likelyDirect: 2000 };

/** Looks after one connection's session from borrow to borrow: what lies between, set-up, and resets. */
export class SessionKeeper {
  readonly #connection: PgConnection;
  readonly #context: ConnectContext;
  readonly #pooled: PooledSession;
  readonly #probed: Promise<Backend>;
  readonly #loginUser: string | undefined;
  readonly #isSuperuser: boolean;
  /** The probe's answer. It takes effect only between borrows. */
  #backend: Backend | undefined;
  /** `undefined` if a reset might lose part of it. */
  #setUp: SetUp | undefined = NO_SET_UP;
  #isStarted = false;

  constructor(connection: PgConnection, context: ConnectContext) {
    const { sender, reported, queue } = connection;
    this.#connection = connection;
    this.#context = context;
    sender.allowsPreparing = context.statementCache;
    this.#pooled = new PooledSession(connection);
    this.#loginUser = reported.get('session_authorization');
    this.#isSuperuser = reported.get('is_superuser') === 'on';
    const target = {
      processId: connection.key?.processID,
      localPort: connection.socket.localPort,
      ask: async (text: string) => (await connection.rows(text, undefined, true))[0],
      isUnused: () => sender.cleanliness.isClean && queue.work() === undefined,
      onClosing: (forget: () => void) => connection.onClosing(forget),
    };
    this.#probed = sender.server.probe(target, context.pooler).then((backend) => (this.#backend = backend));
    this.#probed.catch(ignore);
  }

  /** A pooler may keep the probe in its queue for long. That is not waited for, and until then the pool assumes one. */
  async awaitProbe(loginStartedAt: number): Promise<void> {
    const { likelyPooler, likelyDirect } = PROBE_WAIT_MS;
    const waitMs = Math.max(
      this.#hasMadeUpId ? likelyPooler : likelyDirect,
      performance.now() - loginStartedAt,
    );
    const timer = new AbortController();
    // An answer that came while the event loop was blocked is read before the second of these.
    const patience = setTimeout(waitMs, undefined, { signal: timer.signal }).then(
      () => setImmediate(),
      ignore,
    );
    await Promise.race([this.#probed, patience]).finally(() => timer.abort());
    if (this.#backend !== undefined) this.#connection.sender.backend = this.#backend;
  }

  get isShared(): boolean {
    const route = this.#backend?.route;
    return route === undefined ? this.#hasMadeUpId : route === 'transaction' || route === 'unknown';
  }

  async afterSetUp(): Promise<void> {
    const connection = this.#connection;
    const { sender } = connection;
    const sent = connection.setUpLog ?? [];
    if (sent.length > 0 || connection.status() !== 'idle') {
      await this.#probed;
      // Each answer may lead a listener to send another statement.
      do await connection.settle().then(() => setImmediate());
      while (connection.status() === 'busy');
    }
    connection.setUpLog = undefined;
    if (sent.length > 0 && this.#backend?.route === 'direct') {
      const initial = { role: this.#backend.role, user: this.#loginUser };
      const canAsk = connection.status() === 'idle';
      const query = (text: string, values?: readonly unknown[]) => connection.rows(text, values);
      this.#setUp = canAsk ? await readSetUp(query, sent, initial).catch(unlessLost) : undefined;
      sender.settings.baseline = new Map(this.#setUp?.settings);
    }
    if (this.#backend !== undefined) await this.#start(this.#backend);
    if (sender.cleanliness.reset === undefined) await this.#pooled.start(this.#isStarted);
    sender.cleanliness.markClean();
  }

  needsReset(): boolean {
    const { cleanliness } = this.#connection.sender;
    if (cleanliness.reset !== undefined || !this.#isStarted || this.#pooled.hasChanged() !== false)
      return true;
    cleanliness.passOn();
    return false;
  }

  resetInBackground(): boolean {
    const { sender, writesOwnMessages } = this.#connection;
    const { cleanliness } = sender;
    if (cleanliness.reset === undefined || !writesOwnMessages || cleanliness.needsInspection) return false;
    if (sender.server.idReaders.hasWaiting) return false;
    if (cleanliness.isClean) return true;
    cleanliness.requestReset();
    sender.flushSoon();
    return true;
  }

  async reset(): Promise<'replace' | undefined> {
    const { sender } = this.#connection;
    const { cleanliness } = sender;
    if (!this.#isStarted) await this.#start(await this.#probed);
    const { reset, needsInspection } = cleanliness;
    if (reset === undefined) {
      const isWanted = this.#context.sessionReset === 'always' && !sender.isTransactionPooled;
      if (isWanted || (this.#pooled.hasChanged() ?? (await this.#askIfChanged()))) return 'replace';
      cleanliness.passOn();
      return undefined;
    }
    if (needsInspection && !(await this.#keepsSetUp(reset.setUp))) return 'replace';
    await this.#runReset(reset);
    const query = (text: string, values?: readonly unknown[]) => this.#connection.rows(text, values);
    await sender.server.idReaders.lookUp(query).catch(unlessLost);
    return undefined;
  }

  /** Where the pool cannot write its own messages, settings take a round trip. */
  async applySettingsPlainly(): Promise<void> {
    const { sender } = this.#connection;
    const { wanted } = sender.settings;
    const change = sender.settings.change(false, 'session');
    if (change === undefined) return;
    if (!sender.isDirect || this.#connection.status() !== 'idle') {
      const where = 'behind a pooler or inside a transaction';
      throw new PoolError(
        'POOL_UNSUPPORTED',
        `in the "pipeline" mode of pg, settings cannot be given ${where}.`,
      );
    }
    await this.#connection.rows(change.script.commands[0]?.text ?? '', change.values);
    sender.settings.applied(wanted, false);
  }

  get #hasMadeUpId(): boolean {
    return isMadeUpId(this.#connection.key?.processID);
  }

  async #askIfChanged(): Promise<boolean> {
    const { sender } = this.#connection;
    await sender.server.lookForSharing(sender.backend, (text) => this.#connection.ask(text));
    return this.#pooled.hasChanged() ?? this.#pooled.askIfChanged();
  }

  /** Decides how the session is to be reset. A reset is tried first if the server or set-up may not take it. */
  async #start(backend: Backend): Promise<void> {
    const { sender } = this.#connection;
    const { server, cleanliness } = sender;
    const setUp = this.#setUp;
    this.#isStarted = true;
    sender.backend = backend;
    cleanliness.isNeverReset = this.#context.sessionReset === 'never';
    if (backend.route !== 'direct' || cleanliness.isNeverReset || !setUp || server.takesReset === false)
      return;
    const reset = new Reset({ role: backend.role, isSuperuser: this.#isSuperuser }, setUp);
    if (server.takesReset === undefined || setUp !== NO_SET_UP) {
      try {
        await this.#runReset(reset);
        server.takesReset = true;
      } catch (error) {
        if (!/^(0A|42|XX)/.test(errorField(error, 'code') ?? '') && setUp === NO_SET_UP) throw error;
        unlessLost(error);
        if (server.listsSequences && errorField(error, 'message')?.includes('pg_sequence')) {
          server.listsSequences = false;
          return this.#start(backend);
        }
        if (setUp === NO_SET_UP) server.takesReset = false;
        cleanliness.reset = undefined;
        cleanliness.isResetDue = false;
        return;
      }
    }
    cleanliness.reset = reset;
  }

  /** A borrower may have dropped what set-up made, and only set-up itself can make it again. */
  async #keepsSetUp({ cursors, statements, objects, locks }: SetUp): Promise<boolean> {
    const kept = { cursors, statements, objects, locks };
    if (Object.values(kept).every((names) => names.length === 0)) return true;
    const query = (text: string, values?: readonly unknown[]) => this.#connection.rows(text, values);
    const now = await readSetUp(query, [], { role: undefined, user: undefined });
    return Object.entries(kept).every(([kind, names]) =>
      names.every((name) => now?.[kind as keyof typeof kept].includes(name)),
    );
  }

  async #runReset(reset: Reset): Promise<void> {
    const connection = this.#connection;
    const { sender } = connection;
    const { cleanliness } = sender;
    if (!connection.writesOwnMessages) return this.#runResetPlainly(reset);
    await connection.settle();
    cleanliness.reset = reset;
    cleanliness.requestReset();
    await sender.resetNow().catch((error: unknown) => {
      if (errorField(error, 'code') !== '26000') throw error;
      // A borrower's code has deallocated the reset's own statements.
      sender.forgetStatements();
      return sender.resetNow();
    });
  }

  async #runResetPlainly(reset: Reset): Promise<void> {
    const connection = this.#connection;
    const { cleanliness, settings, server } = connection.sender;
    const run = async ({ commands }: Script) =>
      (await Promise.all(commands.map(({ text, values }) => connection.rows(text, values)))).flat();
    // A COMMIT ends the transaction whether or not it has failed.
    const [, , , , cached, prepared] = await Promise.all([
      connection.rows('begin isolation level read committed'),
      run(reset.listening),
      run(reset.script),
      connection.rows('commit'),
      server.listsSequences ? run(CACHED_SEQUENCES) : undefined,
      run(USERS_STATEMENTS),
    ]);
    if (cached?.length === 0) await run(DISCARD_SEQUENCES);
    for (const [name] of prepared)
      if (name && !reset.setUp.statements.includes(name))
        await connection.rows(`deallocate ${connection.client.escapeIdentifier(name)}`);
    settings.cleared();
    cleanliness.markClean();
  }
}

export function sessionCapability(
  keeperOf: (connection: PgConnection) => SessionKeeper,
): SessionCapability<PgConnection> {
  return {
    keepsSetUp: true,
    afterSetUp: (connection) => keeperOf(connection).afterSetUp(),
    needsReset: (connection) => keeperOf(connection).needsReset(),
    resetInBackground: (connection) => keeperOf(connection).resetInBackground(),
    reset: (connection) => keeperOf(connection).reset(),
    isShared: (connection) => keeperOf(connection).isShared,
    applySettings(connection, settings) {
      connection.sender.settings.want(settings);
      return connection.writesOwnMessages ? undefined : keeperOf(connection).applySettingsPlainly();
    },
  };
}
