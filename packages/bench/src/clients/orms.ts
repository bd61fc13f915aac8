import type { Dialect } from 'kysely';
import type { Knex } from 'knex';
import type { DataSourceOptions } from 'typeorm';
import { expectUsers, idFor, type User } from '../dataset.js';
import type { Work } from '../measure/load.js';
import { CONNECTIONS } from '../scenario.js';
import { openMysql2Pool, type Mysql2Module } from './mysql.js';
import { openPgPool, stockPg, type PgModule } from './postgres.js';

/** The same application code on either module: the driver's own, or our drop-in. */
export type Consumer<Module> = (module: Module, url: string) => Promise<Work>;

const COLUMNS = ['id', 'name', 'email', 'score'] as const;

function finding(find: (id: number) => PromiseLike<readonly unknown[]>): Work<readonly unknown[]> {
  return { start: (n) => find(idFor(n)), finish: (rows, n) => expectUsers(rows, idFor(n)) };
}

async function kysely(dialect: Dialect): Promise<Work> {
  const db = new (await import('kysely')).Kysely<{ users: User }>({ dialect });
  return finding((id) => db.selectFrom('users').select(COLUMNS).where('id', '=', id).execute());
}

export const kyselyOnPg: Consumer<PgModule> = async (module, url) =>
  kysely(new (await import('kysely')).PostgresDialect({ pool: await openPgPool(module, url) }));

export const kyselyOnMysql: Consumer<Mysql2Module> = async (module, url) =>
  kysely(new (await import('kysely')).MysqlDialect({ pool: await openMysql2Pool(module, url) }));

export const drizzleOnPg: Consumer<PgModule> = async (module, url) => {
  const { eq } = await import('drizzle-orm');
  const { integer, pgTable, text } = await import('drizzle-orm/pg-core');
  const { drizzle } = await import('drizzle-orm/node-postgres');
  const users = pgTable('users', { id: integer(), name: text(), email: text(), score: integer() });
  const db = drizzle({ client: await openPgPool(module, url) });
  return finding((id) => db.select().from(users).where(eq(users.id, id)).execute());
};

async function knex(config: Knex.Config): Promise<Work> {
  const db = (await import('knex')).default(config);
  return finding((id) => db<User>('users').select(COLUMNS).where({ id }));
}

/** Knex's stock pool is its built-in tarn, not the driver's. */
const builtIn = (connection: string | object) => ({
  connection,
  pool: { min: CONNECTIONS, max: CONNECTIONS },
});

export const knexOnPg: Consumer<PgModule> = async (module, url) =>
  knex({
    client: 'pg',
    ...(module === stockPg ? builtIn(url) : { connectionPool: await openPgPool(module, url) }),
  });

async function typeorm(options: DataSourceOptions): Promise<Work> {
  const { DataSource, EntitySchema } = await import('typeorm');
  // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- TypeORM's documented form
  const schema = new EntitySchema<User>({
    name: 'users',
    columns: {
      id: { type: 'int', primary: true },
      name: { type: 'text' },
      email: { type: 'text' },
      score: { type: 'int' },
    },
  });
  const source = await new DataSource({
    ...options,
    poolSize: CONNECTIONS,
    entities: [schema],
  } as DataSourceOptions).initialize();
  const users = source.getRepository(schema);
  return finding((id) => users.findBy({ id }));
}

export const typeormOnPg: Consumer<PgModule> = async (module, url) =>
  typeorm({ type: 'postgres', url, driver: await module(), extra: { idleTimeoutMillis: 0 } });
