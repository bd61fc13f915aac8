import pg from 'pg';

/** Where a class that `register` put in place of pg.Pool keeps the original. Both builds must find it. */
export const STOCK = Symbol.for('@pool/pg/stock');

export const StockPool = (Reflect.get(pg.Pool, STOCK) ?? pg.Pool) as typeof pg.Pool;
