// `node --import @pool/pg/register` makes every `new pg.Pool()` in the process a drop-in pool.
// It is published as CommonJS alone: pg's ES module fixes its named exports when it is first imported.
import { patchEveryCopy } from '@pool/core/adapter';
import pg from 'pg';
import type { PoolConfig } from './compat/options.js';
import { Pool as DropInPool } from './compat/pool.js';
import { STOCK } from './compat/stock.js';

patchEveryCopy('pg/lib/index.js', (exports) => {
  const copy = exports as typeof pg;
  const Stock = copy.Pool;
  if (STOCK in Stock) return;

  class Pool extends DropInPool {
    static readonly [STOCK] = Stock;

    constructor(config?: PoolConfig) {
      super(config);
      // A library's own copy of pg has its own type parsers and defaults, which only its Client reads.
      if (copy.Client !== pg.Client) Object.assign(this, { Client: (this.options.Client ??= copy.Client) });
    }

    /** Prisma and Drizzle test for pg.Pool, and may be given a pool from `/compat` or from before this ran. */
    static override [Symbol.hasInstance](value: unknown): boolean {
      return (
        Function.prototype[Symbol.hasInstance].call(this, value) || (this === Pool && value instanceof Stock)
      );
    }
  }
  Object.assign(copy, { Pool });
});
