import { standardDialect } from '../../src/sql/dialect.js';
import { assemble } from '../../src/assemble.js';
import { createCluster } from '../../src/cluster/cluster.js';
import { Pool } from '../../src/pool.js';
import { FakeClock } from './fake-clock.js';

const failure = (kind) => Object.assign(new Error(kind), { kind });

/** A server whose data is the list of its writes. A replica shows its source's from `lagMs` ago. */
class Server {
  own = [];
  source;
  lagMs = 0;
  readOnly = false;
  positionReads = 0;
  statements = [];
  /** The kind of error that the next statement fails with. */
  failNext;
  links = new Set();
  isUp = true;

  constructor(name, clock, source?) {
    Object.assign(this, { name, clock, source, readOnly: source !== undefined });
  }

  get writes() {
    return this.source?.writes.filter(({ at }) => at + this.lagMs <= this.clock.now()) ?? this.own;
  }

  /** Stops following, and keeps what it has. */
  pause() {
    [this.own, this.source] = [[...this.writes], undefined];
  }

  promote() {
    this.pause();
    this.readOnly = false;
  }

  kill() {
    this.isUp = false;
    for (const link of this.links) link.drop();
    this.links.clear();
  }
}

/** `route` gives the server of a new connection. With `shared`, it gives that of each transaction. */
function driverFor(clock, route, { shared = false, positions = true }) {
  async function reach(link) {
    if (shared && !link.inTransaction) link.server = route();
    await clock.io(1);
    if (link.dead) throw failure('lost');
    return link.server;
  }
  async function read(link) {
    const server = await reach(link);
    server.positionReads++;
    const position = `at ${server.writes.map(({ id }) => `${id};`).join('')}`;
    await clock.io(1);
    return { server: server.name, readOnly: server.readOnly, written: position, applied: position };
  }
  return {
    name: 'servers',
    async connect() {
      const link = { server: route(), dead: false, inTransaction: false };
      await clock.io(1);
      if (!link.server.isUp) throw new Error('refused');
      link.server.links.add(link);
      return link;
    },
    validate: async (link) => void (await reach(link)),
    close: async () => undefined,
    errors: { classify: (error) => error?.kind },
    link: {
      destroy: () => undefined,
      watch(link, watcher) {
        link.drop = () => ((link.dead = true), watcher.lost(failure('lost')));
      },
    },
    status: { read: (link) => (link.inTransaction ? 'transaction' : 'idle'), settle: async () => undefined },
    session: { reset: async () => undefined, isShared: () => shared },
    queries: {
      dialect: standardDialect,
      async run(link, { statement: { text, kind }, values }) {
        const server = await reach(link);
        if (['begin', 'commit', 'rollback'].includes(kind)) link.inTransaction = kind === 'begin';
        else server.statements.push(text);
        const { failNext } = server;
        server.failNext = undefined;
        if (failNext) throw failure(failNext);
        if (text.includes('write')) {
          if (server.readOnly) throw failure('read-only');
          server.own.push({ id: `${server.name}${server.own.length}`, at: clock.now() });
        }
        if (text.includes('slow')) await clock.io(500);
        return {
          rows: [{ on: server.name, writes: server.writes.length, values }],
          rowCount: 1,
          columns: [],
        };
      },
    },
    replication: {
      isReadOnly: async (link) => (await reach(link)).readOnly,
      positions: positions
        ? {
            read,
            includes: (have, want) => want.startsWith('at ') && have.startsWith(want),
            isPromoted: async (link) => link.server.source === undefined,
          }
        : undefined,
    },
  };
}

/** A primary `p` with replicas `a` and `b`, on a fake clock. */
export function setUpServers() {
  const clock = new FakeClock();
  const p = new Server('p', clock);
  const [a, b] = ['a', 'b'].map((name) => new Server(name, clock, p));

  function poolOn(server, { route = () => server, pool = {}, ...traits } = {}) {
    return new Pool(assemble(driverFor(clock, route, traits), { name: server.name, ...pool }, clock));
  }
  function open(options = {}, traits = {}) {
    const db = createCluster({
      primary: poolOn(p, traits),
      replicas: [a, b].map((server) => poolOn(server, traits)),
      ...options,
    });
    const start = async (callOptions?, text = 'select 1') =>
      (await db.replica.query(text, [], callOptions)).rows[0];
    return {
      db,
      start,
      read: (callOptions?) => clock.run(start(callOptions)),
      write: () => clock.run(db.query('select write()')),
      states: () => db.stats().replicas.map(({ state }) => state),
    };
  }
  return { clock, run: clock.run, p, a, b, poolOn, open };
}
