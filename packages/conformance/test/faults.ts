import { setTimeout as pause } from 'node:timers/promises';

// Each fault takes a sound driver, and gives the members that break it.

const never = () => new AbortController().signal;
const ignore = () => {};
const NO_ROWS = { rows: [], rowCount: 0 };
const plain = (text) => ({ statement: { text, kind: 'other' }, values: undefined, prepare: false });
const withText = (request, text) => ({
  ...request,
  statement: { ...request.statement, text },
  prepare: false,
});

export const both =
  (...faults) =>
  (driver) =>
    faults.reduce((broken, fault) => ({ ...broken, ...fault(broken) }), driver);
export const skips = (member) => () => ({ [member]: async () => {} });
export const answers = (member, answer) => () => ({ [member]: () => answer });
export const speaks = (changes) => (driver) => ({ dialect: { ...driver.dialect, ...changes } });
export const altersResults = (alter) => (driver) => ({
  query: async (connection, request) => alter(await driver.query(connection, request), request),
});
export const altersValues = (alter) => (driver) => ({
  query: (connection, request) =>
    driver.query(connection, { ...request, values: request.values?.map(alter) }),
});
export const altersBatches = (alter) => (driver) => ({
  batch: async (connection, requests, limitMs) =>
    alter(await driver.batch(connection, requests, limitMs), requests),
});

export const noticesNothing = both(skips('watch'), answers('state', 'idle'), answers('classify', undefined));

export function sharesOneConnection(driver) {
  let only;
  return { connect: (signal) => (only ??= driver.connect(signal)) };
}

export const ignoresAbort = (driver) => ({ connect: () => driver.connect(never()) });

export const retriesConnects = (driver) => ({
  async connect(signal) {
    for (;;) {
      try {
        return await driver.connect(signal);
      } catch {
        await pause(20, undefined, { signal });
      }
    }
  },
});

/** Runs a statement that failed again, on a connection of its own. */
export const reconnects = both(noticesNothing, (driver) => ({
  query: (connection, request) =>
    driver.query(connection, request).catch(async () => {
      const fresh = await driver.connect(never());
      return driver.query(fresh, request).finally(() => driver.close(fresh));
    }),
}));

export const hidesErrors = (driver) => ({
  query: (connection, request) => driver.query(connection, request).catch(() => NO_ROWS),
});

export const wrapsErrors = (driver) => ({
  query: (connection, request) =>
    driver.query(connection, request).catch((cause) => Promise.reject(new Error('It failed.', { cause }))),
});

export const givesUpQuietly = (driver) => ({
  query: (connection, request) => Promise.race([driver.query(connection, request), pause(20, NO_ROWS)]),
});

export const hidesFailedTransactions = (driver) => ({
  state: (connection) => (driver.state(connection) === 'failed' ? 'transaction' : driver.state(connection)),
});

export function turnsReadOnly() {
  let asked = 0;
  return { isReadOnly: async () => asked++ > 0 };
}

/** Its handle tells the pool nothing, and never learns that the borrow has ended. */
export const exposesAll = () => ({ expose: (session) => session.client });

export const interpolatesValues = (driver) => ({
  query(connection, request) {
    const text = request.statement.text.replace(/\$(\d+)/g, (_, position) => request.values[position - 1]);
    return driver.query(connection, { ...withText(request, text), values: undefined });
  },
});

export const resetsAfterSetUp = (driver) => ({
  markClean: (connection) =>
    void (connection.wasReset && driver.query(connection, plain('reset all')).catch(ignore)),
  reset: (connection) => driver.reset(Object.assign(connection, { wasReset: true })),
});

export const hidesFailedResets = both(noticesNothing, (driver) => ({
  reset: (connection) => driver.reset(connection).catch(ignore),
}));

export const cancelsLate = (driver) => ({
  cancel: async (connection) => void pause(150).then(() => driver.cancel(connection, never()).catch(ignore)),
});

/** Prepares every statement that repeats under a name, and never looks at it again. */
export function preparesForever() {
  const names = new Map();
  return {
    query(session, { statement: { text }, values, prepare }) {
      if (!names.has(text)) names.set(text, `s${names.size}`);
      return session.client.query({ text, values, name: prepare ? names.get(text) : undefined });
    },
  };
}

export const neverPrepares = (driver) => ({
  query: (connection, request) => driver.query(connection, { ...request, prepare: false }),
});

export const discardsStatements = () => ({
  reset: (session) => session.client.query("do $$ begin execute 'deallocate all'; end $$"),
});

/** Answers a hot read from memory, through `query` or `batch`. */
export const remembersReads = (member) => (driver) => {
  const known = new Map();
  const recall = ({ statement, values }, result) => {
    const key = JSON.stringify([statement.text, values]);
    if (statement.kind !== 'read' || !values?.length) return result;
    return known.get(key) ?? known.set(key, result).get(key);
  };
  return member === 'query'
    ? altersResults((result, request) => recall(request, result))(driver)
    : altersBatches((results, requests) => results.map?.((one, at) => recall(requests[at], one)) ?? results)(
        driver,
      );
};

/** Runs a batch's members one by one, with no guard against writes and no time limit. */
export const batchesUnguarded = (driver) => ({
  async batch(connection, requests) {
    const results = [];
    try {
      for (const request of requests) results.push(await driver.query(connection, request));
      return results;
    } catch {
      return { failedAt: results.length };
    }
  },
});

/** Takes a batch that was cut short for one that found nothing. */
export const hidesFailedBatches = (driver) => ({
  async batch(connection, requests, limitMs) {
    const results = await driver.batch(connection, requests, limitMs).catch(() => undefined);
    return Array.isArray(results) ? results : requests.map(() => NO_ROWS);
  },
});

export const opensSocketsInQueries = (driver) => ({
  async query(connection, request) {
    await driver.close(await driver.connect(never()));
    return driver.query(connection, request);
  },
});

export const delaysKeepalive = (driver) => ({
  async connect(signal) {
    const session = await driver.connect(signal);
    session.socket.setKeepAlive(true, 7_200_000);
    return session;
  },
});

export const seemsBusy = () => ({ traffic: () => performance.now() });
