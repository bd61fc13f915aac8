import driver, { type PoolConfig } from '@pool/pg/compat';
import { DataSource, type DataSourceOptions } from 'typeorm';

type Options = Omit<Extract<DataSourceOptions, { type: 'postgres' }>, 'type' | 'driver' | 'extra'>;

/** TypeORM takes the module and makes the pool itself, with `extra` among its options. */
export function typeormOnPg(options: Options, extra?: PoolConfig): DataSource {
  const poolOptions = { lazyBorrow: true, ...extra?.poolOptions };
  return new DataSource({ ...options, type: 'postgres', driver, extra: { ...extra, poolOptions } });
}
