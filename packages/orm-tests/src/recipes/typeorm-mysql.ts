import driver, { type PoolOptions } from '@pool/mysql2/compat';
import { DataSource, type DataSourceOptions } from 'typeorm';

type Options = Omit<Extract<DataSourceOptions, { type: 'mysql' | 'mariadb' }>, 'type' | 'driver' | 'extra'>;

/** TypeORM takes the module and makes the pool itself, with `extra` among its options. */
export function typeormOnMysql(options: Options, extra?: PoolOptions): DataSource {
  const poolOptions = { lazyBorrow: true, ...extra?.poolOptions };
  return new DataSource({ ...options, type: 'mysql', driver, extra: { ...extra, poolOptions } });
}
