import { setTimeout as pause } from 'node:timers/promises';

// Each fault takes a sound driver, and gives the members that break it, by their paths.

const CONTEXT = { poolName: 'broken', pooler: 'auto', sessionReset: 'auto' };
const NO_ROWS = { rows: [], rowCount: 0, columns: [] };
const never = () => new AbortController().signal;
const ignore = () => {};
const connectAnother = (driver) => driver.connect(never(), CONTEXT);
const changed = (request, members) => Object.assign(Object.create(request), members);
const withText = (request, text) =>
  changed(request, { statement: { ...request.statement, text }, prepare: false });

function withMember(object, [name, ...rest], value) {
  return { ...object, [name]: rest.length > 0 ? withMember(object[name], rest, value) : value };
}

export const patched = (driver, members) =>
  Object.entries(members).reduce((all, [path, value]) => withMember(all, path.split('.'), value), driver);
export const both =
  (...faults) =>
  (driver) =>
    faults.reduce((broken, fault) => patched(broken, fault(broken)), driver);
export const skips = (member) => () => ({ [member]: async () => {} });
export const answers = (member, answer) => () => ({ [member]: () => answer });
export const speaks = (changes) => (driver) => ({
  'queries.dialect': { ...driver.queries.dialect, ...changes },
});

/** `instead` gets the sound way to run a request, which takes another one if given. */
const runs = (instead) => (driver) => ({
  'queries.run': (connection, request) =>
    instead((other = request) => driver.queries.run(connection, other), request, connection, driver),
});
const unbatched = () => ({ 'queries.batches': undefined });
const unpipelined = () => ({ 'queries.pipelining': undefined });

export const altersResults = (alter) => runs(async (run, request) => alter(await run(), request));
export const altersValues = (alter) =>
  runs((run, request) => run(changed(request, { values: request.values?.map(alter) })));
export const noticesNothing = both(
  skips('link.watch'),
  answers('status.read', 'idle'),
  answers('errors.classify', undefined),
);

// Connections

export function sharesOneConnection(driver) {
  let only;
  return { connect: (signal, context) => (only ??= driver.connect(signal, context)) };
}

export const ignoresAbort = (driver) => ({ connect: () => connectAnother(driver) });

export const retriesConnects = (driver) => ({
  async connect(signal, context) {
    for (;;) {
      try {
        return await driver.connect(signal, context);
      } catch {
        await pause(20, undefined, { signal });
      }
    }
  },
});

/** Calls each connection of the pool read-only, and each new one writable. */
export function turnsReadOnly() {
  let asked = 0;
  return { 'replication.isReadOnly': async () => asked++ % 2 === 0 };
}

export const waitsToClose = both(skips('link.destroy'), answers('close', new Promise(ignore)));

export const opensSocketsInQueries = runs(async (run, _request, _connection, driver) => {
  await driver.close(await connectAnother(driver));
  return run();
});

export const delaysKeepalive = (driver) => ({
  async connect(signal, context) {
    const connection = await driver.connect(signal, context);
    connection.socket.setKeepAlive(true, 7_200_000);
    return connection;
  },
});

export const seemsBusy = () => ({ 'link.traffic': () => performance.now() });

/** Its handle tells the pool nothing, and never learns that the borrow has ended. */
export const exposesAll = both(unpipelined, () => ({ expose: (connection) => connection.client }));

// Statements

/** Runs a statement that failed again, on a connection of its own. */
export const reconnects = both(
  noticesNothing,
  runs((run, request, _connection, driver) =>
    run().catch(async () => {
      const fresh = await connectAnother(driver);
      return driver.queries
        .run(fresh, changed(request, { inTransaction: false }))
        .finally(() => driver.close(fresh));
    }),
  ),
);

export const wrapsErrors = runs((run) =>
  run().catch((cause) => Promise.reject(new Error('It failed.', { cause }))),
);
export const freezesErrors = runs((run) =>
  run().catch(({ message }) => Promise.reject(Object.freeze({ message }))),
);
export const givesUpQuietly = runs((run) => Promise.race([run(), pause(20, NO_ROWS)]));
export const sendsLater = runs((run) => pause(1).then(() => run()));
export const repeatsReads = both(
  unbatched,
  runs((run) => run().then(() => run())),
);

export const interpolatesValues = runs((run, request) => {
  const text = request.statement.text.replace(/\$(\d+)/g, (_, position) => request.values[position - 1]);
  return run(changed(withText(request, text), { values: undefined }));
});

export const cancelsLate = ({ queries }) => ({
  'queries.cancel': async (connection) =>
    void pause(150).then(() => queries.cancel(connection, never()).catch(ignore)),
});

/** Prepares every statement that repeats under a name, and never looks at it again. */
export function preparesForever() {
  const names = new Map();
  return {
    'queries.pipelining': undefined,
    'session.needsReset': () => false,
    'queries.run'({ client }, { statement: { text }, values, prepare }) {
      if (!names.has(text)) names.set(text, `s${names.size}`);
      return client.query({ text, values, name: prepare ? names.get(text) : undefined });
    },
  };
}

export const neverPrepares = runs((run, request) => run(changed(request, { prepare: false })));

function memory() {
  const known = new Map();
  return (result, { statement, values }) => {
    const key = JSON.stringify([statement.text, values]);
    if (statement.kind !== 'read' || !values?.length) return result;
    return known.get(key) ?? known.set(key, result).get(key);
  };
}

export const remembersReads = (driver) => altersResults(memory())(driver);

// Transactions

export const hidesFailedTransactions = ({ status }) => ({
  'status.read': (connection) =>
    status.read(connection) === 'failed' ? 'transaction' : status.read(connection),
});

export const ignoresFailedBegin = both(
  neverPrepares,
  unpipelined,
  () => ({ status: undefined }),
  runs(async (run, request) =>
    request.statement.text.endsWith('1 2') ? NO_ROWS : run(changed(request, { inTransaction: false })),
  ),
);

export const confirmsCommitsEarly = both(
  unpipelined,
  runs(async (run, { statement }) => (statement.kind === 'commit' ? (run().catch(ignore), NO_ROWS) : run())),
);

/** Commits one transaction at a time, over all its connections. */
export function commitsInTurn(driver) {
  let last = Promise.resolve();
  const inTurn = (run, { statement }) =>
    statement.kind === 'commit'
      ? (last = last.then(
          () => run(),
          () => run(),
        ))
      : run();
  return both(unpipelined, runs(inTurn))(driver);
}

// Sessions

const sendsNoResetAlong = runs((run, request) => run(changed(request, { resetFollows: false })));
const resetsBy = (reset) =>
  both(unpipelined, sendsNoResetAlong, (driver) => ({
    'session.resetInBackground': () => false,
    'session.reset': async (connection) => void (await reset(connection, driver)),
  }));

export const neverResets = resetsBy(ignore);
export const resetsApart = resetsBy((connection, { session }) => session.reset(connection));
export const resetsLate = resetsBy(
  (connection, { session }) =>
    void pause(200)
      .then(() => session.reset(connection))
      .catch(ignore),
);
export const forgetsSetUp = resetsBy(({ client }) => client.query('reset all'));
export const discardsStatements = resetsBy(({ client }) =>
  client.query("do $$ begin execute 'deallocate all'; end $$"),
);
export const hidesFailedResets = both(
  noticesNothing,
  resetsBy((connection, { session }) => session.reset(connection).catch(ignore)),
);

export const trustsStatementText = both(unbatched, sendsNoResetAlong, () => ({
  'session.needsReset': (_connection, use) => use === 'changes',
}));

export const resetsAfterEachStatement = runs((run, _request, { client }) =>
  run().finally(() => client.query('discard all')),
);

export const asksForSettings = ({ session }) => ({
  async 'session.applySettings'(connection, settings) {
    await session.applySettings(connection, settings);
    if (settings) await connection.client.query('select 1');
  },
});

// Batches

const batches =
  (instead) =>
  ({ queries }) => ({
    'queries.batches.run': (connection, requests, report) =>
      instead(
        (changes, others = requests) => {
          const sound = { succeeded: report.succeeded.bind(report), failed: report.failed.bind(report) };
          return queries.batches.run(connection, others, { ...sound, ...changes });
        },
        requests,
        report,
        connection,
      ),
  });

export const altersBatches = (alter) =>
  batches((run, requests, report) =>
    run({ succeeded: (at, result) => report.succeeded(at, alter(result, requests[at])) }),
  );
export const remembersBatchedReads = (driver) => altersBatches(memory())(driver);
export const shufflesBatches = batches((run, requests) => run({}, requests.toReversed()));
export const sharesSettingsInBatches = batches((run, requests) =>
  run(
    {},
    requests.map((request) => changed(request, { settings: requests[0].settings })),
  ),
);

/** Leaves a member that ran unreported, so that the pool runs it again. */
export const reportsNothing = batches((run, requests, report) =>
  run({
    succeeded: (at, result) =>
      (at > 0 || !requests[at].statement.text.includes('counting')) && report.succeeded(at, result),
    failed: ignore,
  }).catch(ignore),
);

/** Takes a member that has no result for one that found nothing. */
export const hidesFailedBatches = batches(async (run, requests, report) => {
  const results = [];
  await run({ succeeded: (at, result) => (results[at] = result), failed: ignore }).catch(ignore);
  for (const at of requests.keys()) report.succeeded(at, results[at] ?? NO_ROWS);
});

export const batchesWithoutResets = batches(async (_run, requests, report, { client }) => {
  const results = await client.query(requests.map(({ statement }) => statement.text).join(';'));
  for (const [at, result] of results.entries()) report.succeeded(at, result);
});

// Streams

async function allOf(chunks) {
  const all = [];
  for await (const chunk of chunks) all.push(chunk);
  return all;
}

const streams = (chunksOf) => (driver) => ({
  async *'queries.stream'(connection, request) {
    yield* await chunksOf(
      (on = connection, other = request) => allOf(driver.queries.stream(on, other)),
      request,
      driver,
    );
  },
});

export const altersStreams = (alter) => streams(async (read) => alter(await read()));
export const readsAhead = streams((read, request) =>
  read(undefined, withText(request, request.statement.text.replace('1000000', '300000'))),
);
export const streamsElsewhere = streams(async (read, request, driver) => {
  const other = await connectAnother(driver);
  return read(other, changed(request, { inTransaction: false })).finally(() => driver.close(other));
});

export const hidesFailedStreams = ({ queries }) => ({
  async *'queries.stream'(connection, request) {
    try {
      yield* queries.stream(connection, request);
    } catch {
      // The reader takes this for the end of the rows.
    }
  },
});
