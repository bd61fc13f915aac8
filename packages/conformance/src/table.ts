import { randomBytes } from 'node:crypto';
import { sql, type Pool, type Sql } from '@pool/core';

/** Runs after which a driver with a statement cache is expected to have prepared a statement. */
export const RUNS_UNTIL_HOT = 8;

/** A table of counters for one check, in SQL that every database takes. It starts as `{ 1: 0, 2: 0 }`. */
export class Table {
  readonly name = `conformance_${randomBytes(5).toString('hex')}`;
  readonly ref = sql.identifier(this.name);
  readonly #observer: Pool;

  /** The observer's connections are apart from those under test, and see only what is committed. */
  constructor(observer: Pool) {
    this.#observer = observer;
  }

  async create(moreColumns = ''): Promise<void> {
    const columns = `id int primary key, n int${moreColumns && `, ${moreColumns}`}`;
    await this.#observer.query(`create table ${this.name} (${columns})`);
    await this.#observer.query(`insert into ${this.name} (id, n) values (1, 0), (2, 0)`);
  }

  async drop(): Promise<void> {
    await this.#observer.query(`drop table if exists ${this.name}`, [], { timeoutMs: 5000 });
  }

  insert(id: number, n = 0): Sql {
    return sql`insert into ${this.ref} (id, n) values (${id}, ${n})`;
  }

  add(id: number, amount = 1): Sql {
    return sql`update ${this.ref} set n = n + ${amount} where id = ${id}`;
  }

  /** `add` as plain text, for the driver's own API. */
  addText(id: number): string {
    return `update ${this.name} set n = n + 1 where id = ${id}`;
  }

  read(id: number): Sql {
    return sql`select * from ${this.ref} where id = ${id}`;
  }

  /** A read that works with 1, and fails with 2 because its subquery then has two rows. */
  fragileRead(id: number): Sql {
    return sql`select (select id from ${this.ref} where id <= ${id}) as id`;
  }

  async contents(): Promise<Record<number, number>> {
    const { rows } = await this.#observer.query<{ id: number; n: number }>(`select id, n from ${this.name}`);
    return Object.fromEntries(rows.map(({ id, n }) => [id, n]));
  }

  /** Makes writes to a row wait until the returned function is called. */
  lock(id: number): Promise<() => Promise<void>> {
    return new Promise((locked, failed) => {
      const holding: Promise<void> = this.#observer.transaction(async (tx) => {
        await tx.query(this.add(id, 0));
        await new Promise<void>((letGo) => locked(() => (letGo(), holding)));
      });
      holding.catch(failed);
    });
  }

  /** Resolves once every write that was waiting for the row has had its turn. */
  async awaitWriters(id: number): Promise<void> {
    await this.#observer.query(this.add(id, 0));
  }
}
