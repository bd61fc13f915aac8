import { dropInMysql2, lazyMysql2, stockMysql2 } from '../clients/mysql.js';
import * as orms from '../clients/orms.js';
import { dropInPg, dropInPgWith, stockPg } from '../clients/postgres.js';
import { underLoad } from '../measure/load.js';
import {
  at1Ms,
  callersLabel,
  mapValues,
  onBothLinks,
  OURS,
  parity,
  times,
  type LinkTarget,
  type Scenario,
  type ServerName,
} from '../scenario.js';

const CALLERS = 200;
const STOCK = 'stock pool';
const LAZY = `${OURS} (lazyBorrow)`;

function pointReads<Module>(
  server: ServerName,
  orm: string,
  consumer: orms.Consumer<Module>,
  modules: Record<string, Module>,
  ...targets: LinkTarget[]
): Scenario[] {
  return onBothLinks({
    name: `${server === 'postgres' ? 'pg' : server}-${orm.toLowerCase()}`,
    title: `${orm} point reads, ${callersLabel(CALLERS)}`,
    group: 'orms',
    server,
    contestants: mapValues(
      modules,
      (module) => async (url) => underLoad(CALLERS, await consumer(module, url)),
    ),
    targets,
    // An ORM has far more code to compile.
    warmUpRounds: 5,
  });
}

const PG_PAIR = { [OURS]: dropInPg, [STOCK]: stockPg };
const PG = { ...PG_PAIR, [LAZY]: dropInPgWith({ lazyBorrow: true }) };
const MYSQL = { [OURS]: dropInMysql2, [LAZY]: lazyMysql2, [STOCK]: stockMysql2 };
const lazily = (factor: number) => [times(1, STOCK), at1Ms({ ...times(factor, STOCK), of: LAZY })];

export const ORMS: Scenario[] = [
  pointReads('postgres', 'Kysely', orms.kyselyOnPg, PG, ...lazily(2.5)),
  pointReads('postgres', 'Knex', orms.knexOnPg, PG, ...lazily(2.5)),
  pointReads('postgres', 'TypeORM', orms.typeormOnPg, PG, ...lazily(1.5)),
  pointReads('postgres', 'Drizzle', orms.drizzleOnPg, PG_PAIR, parity(STOCK)),
  pointReads('mysql', 'Kysely', orms.kyselyOnMysql, MYSQL, ...lazily(2.5)),
].flat();
