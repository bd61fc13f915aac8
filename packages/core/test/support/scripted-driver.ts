import { guard, refuse } from '../../src/adapter/guard.js';
import { standardDialect } from '../../src/sql/dialect.js';

/** No answer comes, but the call ends if it is aborted, cancelled or its link is dropped. */
export const HANG = Symbol('hang');
/** The call never ends, whatever is done to it. */
export const DEAF = Symbol('deaf');

/** `kind` is what `classify` says. With `endsTransaction` the server rolls back by itself, as MySQL does. */
export function dbError(message, kind?, extra?) {
  return Object.assign(new Error(message), { kind }, extra);
}

/**
 * A driver over a toy server. `script[member]` says how each call goes: a delay in ms, an error, HANG,
 * DEAF, `{ ms, error }`, or a function of the call that gives one of those.
 *
 * By default it resets only when a change shows or the server reports one, and takes one call at a time. With
 * `script.pipelined` it resets after everything, in the background, and takes BEGIN and COMMIT ahead of time.
 */
export function scriptedDriver(clock, script = {}) {
  const db = {
    script,
    readOnly: false,
    connections: [],
    /** Every driver call but `query` by name, and each statement by its text. */
    log: [],
    requests: [],
    batches: [],
    committed: [],
    /** Breaches of the driver contract by the pool. */
    violations: [],
    /** The signal of each connect in flight. */
    opening: new Set(),
    count: (call) => db.log.filter((logged) => logged === call).length,
    open: () => db.connections.filter((connection) => connection.open),
    /** The server ends the connection, and the driver notices. */
    kill(connection, error = dbError('terminated', 'lost')) {
      drop(connection, error);
      connection.watcher?.lost(error);
    },
  };

  function drop(connection, error = dbError('link dropped', 'lost')) {
    connection.open = false;
    connection.uncommitted = undefined;
    connection.interrupt?.(error);
  }

  async function play(member, args, onInterrupt?) {
    const given = script[member];
    const step = (typeof given === 'function' ? given(...args) : given) ?? 0;
    if (step === DEAF) return new Promise(() => {});
    const { ms = 0, error } = step instanceof Error ? { error: step } : step.ms ? step : { ms: step };
    await new Promise((resolve, reject) => {
      onInterrupt?.(reject);
      if (ms === 0) resolve();
      else if (ms !== HANG) clock.io(ms).then(resolve);
    });
    if (error) throw error;
  }

  async function exchange(member, connection, args, logged = member) {
    db.log.push(logged);
    if (!connection.open) throw dbError('the connection is closed', 'lost');
    if (connection.busy) db.violations.push(`"${logged}" sent to busy connection ${connection.id}`);
    let finish;
    connection.busy = new Promise((resolve) => (finish = resolve));
    try {
      await play(member, args, (reject) => (connection.interrupt = reject));
      if (!connection.open) throw dbError('link dropped', 'lost');
    } finally {
      connection.busy = connection.interrupt = undefined;
      finish();
    }
  }

  function execute(connection, text) {
    const savepoint = /^(savepoint|rollback to savepoint|release savepoint) (\w+)/.exec(text);
    if (savepoint && !connection.uncommitted) throw dbError('no such savepoint');
    if (savepoint?.[1] === 'rollback to savepoint') {
      connection.uncommitted.length = connection.savepoints[savepoint[2]];
      connection.failed = false;
    } else if (text === 'commit' || text === 'rollback') {
      if (script.refusesStrayRollback && !connection.uncommitted) throw dbError('no transaction is active');
      if (text === 'commit' && !connection.failed) db.committed.push(...(connection.uncommitted ?? []));
      Object.assign(connection, { uncommitted: undefined, failed: false });
    } else if (connection.failed) {
      throw dbError('the transaction is aborted');
    } else if (savepoint) {
      connection.savepoints[savepoint[2]] = connection.uncommitted.length;
    } else if (/^start transaction|\bbegin$|^begin;/.test(text)) {
      connection.uncommitted = text.includes('insert') ? [text] : [];
    } else if (text.startsWith('insert')) {
      if (connection.readOnly ?? db.readOnly) throw dbError('the server is read-only', 'read-only');
      (connection.uncommitted ?? db.committed).push(text);
    } else if (text.startsWith('set ')) {
      connection.settings.push(text);
    } else if (text.includes('from hidden')) {
      connection.settings.push('hidden');
      connection.dirty = true;
    }
  }

  const answer = (connection, { statement, values }, given = connection.given) => ({
    rows: [
      { text: statement.text, values, connection: connection.id, settings: [...connection.settings], given },
    ],
    rowCount: 1,
    columns: ['text', 'values', 'connection', 'settings', 'given'],
  });

  async function statement(connection, text, values?) {
    try {
      await exchange('query', connection, [text, connection, values], text);
      execute(connection, text);
    } catch (error) {
      if (error.kind === 'lost') drop(connection);
      else if (error.endsTransaction || text === 'commit') connection.uncommitted = undefined;
      else if (connection.uncommitted) connection.failed = true;
      throw error;
    }
  }

  /** Runs `work` behind whatever has been written ahead. */
  function inOrder(connection, work) {
    if (!script.pipelined) return work();
    const done = Promise.resolve(connection.ahead).then(work);
    connection.ahead = done.catch(() => {});
    return done;
  }

  /** Like `inOrder`, for work that `status` shows as busy. */
  function counted(connection, work) {
    connection.pending++;
    return inOrder(connection, work).finally(() => connection.pending--);
  }

  function run(connection, request) {
    const { begin, given } = connection;
    connection.begin = undefined;
    db.requests.push({ ...request });
    return async () => {
      if (begin) {
        await statement(connection, begin).catch((error) => {
          Object.assign(connection, { uncommitted: [], failed: true });
          throw error;
        });
      }
      await statement(connection, request.statement.text, request.values);
      return answer(connection, request, given);
    };
  }

  async function reset(connection, settings) {
    await exchange('reset', connection, [connection]);
    if (connection.uncommitted) db.violations.push(`connection ${connection.id} reset in a transaction`);
    Object.assign(connection, { settings: [...settings], dirty: false });
  }

  const queries = {
    dialect: { ...standardDialect, ...script.dialect },
    run: (connection, request) => counted(connection, run(connection, request)),
    async cancel(connection) {
      db.log.push('cancel');
      await play('cancel', [connection]);
      if (!script.losesCancel?.()) connection.interrupt?.(dbError('cancelled'));
    },
    async *stream(connection, request) {
      try {
        for (let chunk = 0; chunk < (request.values?.[0] ?? 3); chunk++) {
          await counted(connection, () => exchange('fetch', connection, [chunk]));
          yield [{ n: 2 * chunk }, { n: 2 * chunk + 1 }];
        }
      } finally {
        if (connection.open) await exchange('closeStream', connection, []);
      }
    },
    batches: {
      accepts: () => true,
      // As on PostgreSQL, what follows an error is skipped.
      run: (connection, requests, report) =>
        counted(connection, async () => {
          db.batches.push(requests.map((request) => request.values?.[0]));
          await exchange('batch', connection, [requests]);
          for (const [at, request] of requests.entries()) {
            try {
              await exchange('member', connection, [request.values]);
            } catch (error) {
              if (error.kind === 'lost') throw error;
              return error.message === 'cancelled' ? undefined : report.failed(at, error);
            }
            report.succeeded(
              at,
              request.inCaller(() => (script.inCaller?.(), answer(connection, request, request.settings))),
            );
          }
        }).catch((error) => {
          if (error.kind === 'lost') drop(connection);
          if (error.message !== 'cancelled') throw error;
        }),
    },
    pipelining: {
      begin: (connection, [text]) => Boolean((connection.begin = text)),
      commit(connection, request) {
        connection.committing = true;
        return inOrder(connection, run(connection, request)).finally(() => (connection.committing = false));
      },
      mayFollowCommit: () => true,
    },
  };

  if (!script.pipelined) delete queries.pipelining;

  const driver = {
    name: 'scripted',
    async connect(signal, context) {
      db.context = context;
      db.log.push('connect');
      db.opening.add(signal);
      try {
        await play('connect', [db.count('connect')], (reject) =>
          signal.addEventListener('abort', () => script.ignoresAbort || reject(signal.reason)),
        );
      } finally {
        db.opening.delete(signal);
      }
      const connection = {
        id: db.connections.length + 1,
        open: true,
        settings: [],
        savepoints: {},
        pending: 0,
      };
      db.connections.push(connection);
      return connection;
    },
    validate: (connection) => inOrder(connection, () => exchange('validate', connection, [connection])),
    async close(connection) {
      db.log.push('close');
      await play('close', [connection]);
      drop(connection);
    },
    errors: { classify: (error) => error?.kind },
    link: {
      destroy(connection) {
        db.log.push('destroy');
        drop(connection);
      },
      watch: (connection, watcher) => void (connection.watcher = watcher),
      unref: (connection) => void (connection.unreferenced = true),
      traffic: (connection) => connection.traffic ?? 0,
      serverId: (connection) => 100 + connection.id,
      isRunning: async (silent) => script.isRunning?.(silent) ?? true,
    },
    expose(connection, borrow) {
      async function query(text) {
        if (borrow.ended) return refuse(borrow, []);
        const request = borrow.announce(text);
        const outcome = await queries.run(connection, request).catch((error) => ({ error }));
        const error = borrow.finished(request, outcome.error, outcome.rowCount);
        if (error) throw error;
        return outcome;
      }
      return guard(connection, borrow, {}, { borrow, query });
    },
    queryMethods: ['query'],
    queries,
    status: {
      read(connection) {
        if (!connection.open) return 'dead';
        if (connection.streaming) return 'streaming';
        if (connection.pending > 0 || connection.timedOut || (connection.busy && !script.pipelined))
          return 'busy';
        if (connection.begin) return 'transaction';
        if (connection.committing) return 'idle';
        return connection.failed ? 'failed' : connection.uncommitted ? 'transaction' : 'idle';
      },
      async settle(connection) {
        await (connection.timedOut ?? connection.ahead ?? connection.busy);
        while (connection.pending > 0) await (connection.busy ?? connection.ahead);
      },
    },
    session: {
      reset: (connection) =>
        inOrder(connection, () => reset(connection, script.pipelined ? connection.setUp : [])),
      keepsSetUp: script.pipelined,
      afterSetUp: (connection) =>
        void Object.assign(connection, { dirty: false, setUp: [...connection.settings] }),
      needsReset: (connection, use) => Boolean(script.pipelined || use === 'changes' || connection.dirty),
      resetInBackground(connection) {
        if (!script.pipelined) return false;
        inOrder(connection, () =>
          reset(connection, connection.setUp).catch((error) => {
            drop(connection);
            connection.watcher?.resetFailed(error);
          }),
        );
        return true;
      },
      applySettings(connection, settings) {
        if (settings && 'bad name' in settings) throw new Error('bad name');
        connection.given = settings;
        return script.settings && exchange('settings', connection, [settings]);
      },
      isShared: () => db.shared === true,
    },
    replication: {
      async isReadOnly(connection) {
        await inOrder(connection, () => exchange('isReadOnly', connection, [connection]));
        return connection.readOnly ?? db.readOnly;
      },
    },
  };
  return { driver, db };
}

/** The four members that every driver must have. */
export function bare({ name, connect, validate, close }) {
  return { name, connect, validate, close };
}
