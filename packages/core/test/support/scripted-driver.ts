import { guard, refuse } from '../../src/adapter/guard.js';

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
      if (text === 'commit' && !connection.failed) db.committed.push(...(connection.uncommitted ?? []));
      Object.assign(connection, { uncommitted: undefined, failed: false });
    } else if (connection.failed) {
      throw dbError('the transaction is aborted');
    } else if (savepoint) {
      connection.savepoints[savepoint[2]] = connection.uncommitted.length;
    } else if (/^start transaction|\bbegin$/.test(text)) {
      connection.uncommitted = [];
    } else if (text.startsWith('insert')) {
      if (db.readOnly) throw dbError('the server is read-only', 'read-only');
      (connection.uncommitted ?? db.committed).push(text);
    } else if (text.startsWith('set ')) {
      connection.settings.push(text);
    }
  }

  const answer = (connection, { statement, values }) => ({
    rows: [{ text: statement.text, values, connection: connection.id }],
    rowCount: 1,
  });

  const driver = {
    name: 'scripted',
    async connect(signal) {
      db.log.push('connect');
      db.opening.add(signal);
      try {
        await play('connect', [db.count('connect')], (reject) =>
          signal.addEventListener('abort', () => script.ignoresAbort || reject(signal.reason)),
        );
      } finally {
        db.opening.delete(signal);
      }
      const connection = { id: db.connections.length + 1, open: true, settings: [], savepoints: {} };
      db.connections.push(connection);
      return connection;
    },
    validate: (connection) => exchange('validate', connection, [connection]),
    async close(connection) {
      db.log.push('close');
      await play('close', [connection]);
      drop(connection);
    },
    destroy(connection) {
      db.log.push('destroy');
      drop(connection);
    },
    watch: (connection, watcher) => void (connection.watcher = watcher),
    unref: (connection) => void (connection.unreferenced = true),
    classify: (error) => error?.kind,
    expose: (connection, borrow) =>
      guard(
        connection,
        borrow,
        {},
        {
          borrow,
          query: (text) =>
            borrow.ended ? refuse(borrow, []) : driver.query(connection, borrow.announce(text)),
        },
      ),
    async query(connection, request) {
      const { text } = request.statement;
      db.requests.push({ ...request });
      try {
        await exchange('query', connection, [text, connection, request.values], text);
        execute(connection, text);
      } catch (error) {
        if (error.kind === 'lost') drop(connection);
        else if (error.endsTransaction || text === 'commit') connection.uncommitted = undefined;
        else if (connection.uncommitted) connection.failed = true;
        throw error;
      }
      return answer(connection, request);
    },
    async batch(connection, requests) {
      db.batches.push(requests.map((request) => request.values?.[0]));
      await exchange('batch', connection, [requests]);
      const failedAt = requests.findIndex((request) => script.breaksBatch?.(request.values));
      return failedAt >= 0 ? { failedAt } : requests.map((request) => answer(connection, request));
    },
    async cancel(connection) {
      db.log.push('cancel');
      await play('cancel', [connection]);
      if (!script.losesCancel?.()) connection.interrupt?.(dbError('cancelled'));
    },
    state(connection) {
      if (!connection.open) return 'dead';
      if (connection.streaming) return 'streaming';
      if (connection.busy) return 'busy';
      return connection.failed ? 'failed' : connection.uncommitted ? 'transaction' : 'idle';
    },
    async settle(connection) {
      await connection.busy;
      await undefined;
    },
    traffic: (connection) => connection.traffic ?? 0,
    isDirty: (connection) => connection.dirty === true,
    markClean: (connection) => void (connection.dirty = false),
    async reset(connection) {
      await exchange('reset', connection, [connection]);
      if (connection.uncommitted) db.violations.push(`connection ${connection.id} reset in a transaction`);
      Object.assign(connection, { settings: [], dirty: false });
    },
    async isReadOnly(connection) {
      await exchange('isReadOnly', connection, [connection]);
      return db.readOnly;
    },
  };
  return { driver, db };
}

/** The four members that every driver must have. */
export function bare({ name, connect, validate, close }) {
  return { name, connect, validate, close };
}
