import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { DATABASES } from '../databases.js';
import { chosen, positiveInteger } from '../flags.js';
import { judge } from './invariants.js';
import { soak } from './run.js';
import { SABOTAGES } from './sabotage.js';

const { values: flags } = parseArgs({
  options: {
    seed: { type: 'string', default: String(randomInt(1, 1_000_000)) },
    duration: { type: 'string' },
    database: { type: 'string' },
    pgbouncer: { type: 'string' },
    cluster: { type: 'boolean', default: false },
    short: { type: 'boolean' },
    sabotage: { type: 'string' },
  },
});
const seed = positiveInteger('seed', flags.seed);
const seconds = positiveInteger('duration', flags.duration ?? (flags.short ? '12' : '60'));
const [pgbouncer] = chosen('pgbouncer', flags.pgbouncer, ['transaction', 'session'], []);
const { cluster } = flags;
if (pgbouncer && cluster) throw new Error('Give either --pgbouncer or --cluster.');
const databases = pgbouncer
  ? chosen('database', flags.database, ['postgres'])
  : chosen('database', flags.database, ['postgres', 'mysql', 'mariadb'], ['postgres', 'mysql']);
const layout = pgbouncer ? ` --pgbouncer ${pgbouncer}` : cluster ? ' --cluster' : '';
const sabotages = chosen('sabotage', flags.sabotage, Object.keys(SABOTAGES), []).flatMap(
  (name) => SABOTAGES[name] ?? [],
);

for (const database of databases) {
  console.log(
    `${DATABASES[database].label}: --seed ${seed} --duration ${seconds} --database ${database}${layout}`,
  );
  for (const [name, holds, evidence] of judge(
    await soak({ database, pgbouncer, cluster, seed, seconds, sabotages }),
  )) {
    console.log(`  ${holds ? 'ok  ' : 'FAIL'} ${name.padEnd(9)} ${evidence}`);
    if (!holds) process.exitCode = 1;
  }
}
