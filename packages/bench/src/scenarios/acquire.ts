import { cycle, CYCLES } from '../clients/no-io.js';
import { onPostgres } from '../clients/ours.js';
import { dropInPg, openPgPool, stockPg, type PgModule } from '../clients/postgres.js';
import { underLoad, type Work } from '../measure/load.js';
import { callersLabel, CONNECTIONS, isOurs, mapValues, OURS, times, type Scenario } from '../scenario.js';

const RIVALS = Object.keys(CYCLES).filter((name) => !isOurs(name));
const DROP_IN = `${OURS} (drop-in)`;

function cycles(callers: number, factor: number): Scenario {
  return {
    name: `cycle-${callers}`,
    title: `Acquire and release with no I/O, ${callersLabel(callers)}`,
    group: 'acquire',
    contestants: mapValues(CYCLES, (open) => async () => underLoad(callers, await open())),
    targets: [times(factor, ...RIVALS)],
  };
}

async function withHandle(url: string): Promise<Work> {
  const pool = await onPostgres(url);
  return cycle(
    () => pool.acquire(),
    (lease) => {
      if (!lease.connection) throw new Error('The lease has no handle');
      lease.release();
    },
  );
}

async function withClient(module: PgModule, url: string): Promise<Work> {
  const pool = await openPgPool(module, url);
  return cycle(
    () => pool.connect(),
    (client) => client.release(),
  );
}

const HANDLES: Record<string, (url: string) => Promise<Work>> = {
  ...CYCLES,
  [OURS]: withHandle,
  [DROP_IN]: (url) => withClient(dropInPg, url),
  'pg-pool': (url) => withClient(stockPg, url),
};

/** Nothing is sent, so the link makes no difference. */
const handles: Scenario = {
  name: 'cycle-handle',
  title: "Acquire and release with the pg adapter's handle taken, 100 callers",
  group: 'acquire',
  server: 'postgres',
  contestants: mapValues(HANDLES, (open) => async (url) => {
    const work = await open(url);
    // A round never lets the event loop turn, so the connections are opened first.
    const held = await Promise.all(Array.from({ length: CONNECTIONS }, () => work.start(0)));
    for (const resource of held) work.finish(resource, 0);
    return underLoad(100, work);
  }),
  targets: [times(2, ...RIVALS), { ...times(2, ...RIVALS), of: DROP_IN }],
};

export const ACQUIRE = [cycles(1, 3), cycles(100, 3), cycles(10_000, 2), handles];
