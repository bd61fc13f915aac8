import { connectPgSimple, graphileWorker } from '../clients/libraries.js';
import { dropInMysql2, stockMysql2 } from '../clients/mysql.js';
import * as orms from '../clients/orms.js';
import { dropInPg, stockPg } from '../clients/postgres.js';
import { underLoad } from '../measure/load.js';
import { callersLabel, mapValues, OURS, times, type Scenario, type ServerName } from '../scenario.js';

const CALLERS = 50;
const STOCK = 'stock pool';

function onBoth<Module>(server: ServerName, database: string, dropIn: Module, stock: Module) {
  return (name: string, what: string, consumer: orms.Consumer<Module>): Scenario => ({
    name,
    title: `${database}: ${what}, ${callersLabel(CALLERS)}`,
    group: 'orms',
    server,
    contestants: mapValues(
      { [OURS]: dropIn, [STOCK]: stock },
      (module) => async (url) => underLoad(CALLERS, await consumer(module, url)),
    ),
    targets: [times(1, STOCK)],
    roundsFactor: 3,
  });
}

const pg = onBoth('postgres', 'PostgreSQL', dropInPg, stockPg);
const mysql = onBoth('mysql', 'MySQL', dropInMysql2, stockMysql2);

export const ORMS: Scenario[] = [
  pg('kysely-pg', 'Kysely point reads', orms.kyselyOnPg),
  pg('drizzle-pg', 'Drizzle point reads', orms.drizzleOnPg),
  pg('knex-pg', 'Knex point reads', orms.knexOnPg),
  pg('typeorm-pg', 'TypeORM point reads', orms.typeormOnPg),
  pg('prisma-adapter', "queryRaw on Prisma's pg adapter, with no generated client", orms.prismaAdapter),
  pg('graphile-worker', 'graphile-worker jobs, added and run', graphileWorker),
  pg('connect-pg-simple', 'connect-pg-simple session reads', connectPgSimple),
  mysql('kysely-mysql', 'Kysely point reads', orms.kyselyOnMysql),
  mysql('drizzle-mysql', 'Drizzle point reads', orms.drizzleOnMysql),
  mysql('knex-mysql', 'Knex point reads', orms.knexOnMysql),
  mysql('typeorm-mysql', 'TypeORM point reads', orms.typeormOnMysql),
];
