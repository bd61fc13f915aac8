import { sharedDatabase } from '@pool/testbed';
import pg from 'pg';
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { open } from './setup.js';

let url;
beforeAll(async () => {
  url = await sharedDatabase('postgres');
});

/** pg goes on working, as it would after a rename, but the adapter no longer finds the member. */
function hide(owner, name) {
  let member = owner[name];
  const isAdapter = () => /pg\/src\/internals\./.test(new Error().stack.split('\n').slice(3, 5).join());
  Object.defineProperty(owner, name, {
    configurable: true,
    get: () => (isAdapter() ? undefined : member),
    set: (written) => (member = written),
  });
}

function without(name, ownerOf = (client) => client) {
  class Client extends pg.Client {
    constructor(config) {
      super(config);
      hide(ownerOf(this), name);
      // Its name in older versions.
      if (name === '_queryQueue' && Object.hasOwn(this, 'queryQueue')) hide(this, 'queryQueue');
    }
  }
  return open({ connectionString: url, Client }, { max: 1, acquireTimeoutMs: 2000 });
}

async function staysClean(pool) {
  const read = { name: 'read', text: "select current_setting('app.x', true) as x" };
  for (let run = 0; run < 3; run++) {
    await pool.use((lease) => lease.query("begin; set app.x = 'mine'; commit; begin"));
    expect((await pool.use(({ connection }) => connection.query(read))).rows).toEqual([{ x: '' }]);
  }
  expect(pool.stats().created).toBe(1);
}

it.each([
  ['_queryQueue'],
  ['_pulseQueryQueue'],
  ['readyForQuery'],
  ['parsedStatements', (client) => client.connection],
])('refuses to start without %s', async (name, ownerOf = undefined) => {
  const error = await without(name, ownerOf)
    .query('select 1')
    .catch((failure) => failure);
  expect(`${error.message} ${error.cause?.message}`).toMatch(new RegExp(`pg \\d+\\.\\d+.* has no "${name}"`));
  expect(error.code).not.toBe('POOL_ACQUIRE_TIMEOUT');
});

it.each([
  ['connectionParameters'],
  ['binary'],
  ['pipeline'],
  ['sslNegotiation'],
  ['submittedNamedStatements', (client) => client.connection],
])('works without %s', (name, ownerOf = undefined) => staysClean(without(name, ownerOf)));

it("works without Query's requiresPreparation", async () => {
  const original = Object.getOwnPropertyDescriptor(pg.Query.prototype, 'requiresPreparation');
  onTestFinished(() => void Object.defineProperty(pg.Query.prototype, 'requiresPreparation', original));
  hide(pg.Query.prototype, 'requiresPreparation');
  await staysClean(open(url, { max: 1 }));
});

it("works on pg's own queries when something else reads the socket too", async () => {
  class Client extends pg.Client {
    constructor(config) {
      super(config);
      this.connection.stream.on('data', () => {});
    }
  }
  await staysClean(open({ connectionString: url, Client }, { max: 1 }));
});
