// Scenarios that need a process of their own. The first argument names one.
import { once } from 'node:events';
import { connect } from 'node:net';
import { createPool } from '../../src/index.js';
import { standardDialect } from '../../src/sql/dialect.js';

const [scenario, port] = process.argv.slice(2);

/** Talks to the test's echo server, which also decides when a reply comes. */
const ask = async (socket, text) => {
  socket.write(text);
  await once(socket, 'data');
};
const driver = {
  name: 'echo',
  async connect() {
    const socket = connect(Number(port), '127.0.0.1');
    await ask(socket, 'hello');
    return socket;
  },
  validate: (socket) => ask(socket, 'probe'),
  close: async (socket) => void socket.destroy(),
  link: { destroy: (socket) => void socket.destroy(), unref: (socket) => socket.unref() },
  status: { read: () => 'idle', settle: async () => {} },
  queries: {
    dialect: standardDialect,
    run: (socket, { statement }) =>
      ask(socket, statement.text).then(() => ({ rows: [], rowCount: 0, columns: [] })),
  },
};

const scenarios = {
  async idle() {
    const pool = createPool(driver, { minIdle: 2, keepaliveMs: 20 });
    await pool.ready();
    await pool.query('select 1');
    return 'left open';
  },
  async pending() {
    const pool = createPool(driver);
    await pool.query('select slow');
    const silent = createPool({ ...driver, connect: () => new Promise(() => {}) });
    const error = await silent.acquire({ timeoutMs: 100 }).catch((thrown) => thrown);
    await Promise.all([pool.close(), silent.close({ timeoutMs: 100 })]);
    return error.code;
  },
  async frozen() {
    const pool = createPool(driver, { acquireTimeoutMs: 1000, connectTimeoutMs: 1000 });
    await pool.query('select 1', [], { timeoutMs: 1000 });
    const { timeouts, connectFailures, created } = pool.stats();
    return JSON.stringify({ timeouts, connectFailures, created });
  },
};

console.log(await scenarios[scenario]());
