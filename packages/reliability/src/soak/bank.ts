import { sql, type CallOptions, type Cluster, type Pool, type Queryable } from '@pool/core';
import type { Database } from '../databases.js';
import { ACCOUNTS, Ledger, OPENING_BALANCE, tenantOf, type Outcome } from './ledger.js';
import type { Random } from './random.js';

const holderOf = (account: number) => `holder ${account}`;

export const holdersView = (filter: string) =>
  `create or replace view holders as select id, holder from accounts where ${filter}`;

export function bankSchema(): string[] {
  const accounts = Array.from(
    { length: ACCOUNTS },
    (_, id) => `(${id}, '${holderOf(id)}', ${OPENING_BALANCE})`,
  );
  return [
    'create table accounts (id int primary key, holder varchar(20), balance int)',
    `insert into accounts values ${accounts.join(', ')}`,
    // No key, so that a repeated write shows as a second row.
    'create table transfers (id int, payer int, payee int, amount int, caller int, tenant varchar(20))',
    'create index transfers_by_id on transfers (id)',
    holdersView('true'),
  ];
}

export const errorCode = (error: unknown) => {
  const { code, message } = error as { code?: string; message: string };
  return code ?? message;
};

/** The callers' work, and what they saw. */
export class Bank {
  readonly ledger = new Ledger();
  readonly errors = new Map<string, number>();
  reads = 0;
  wrongAnswers = 0;
  foreignTenants = 0;
  /** Reads of a transfer on `replica`, right after its commit, and those that missed it. */
  readBacks = 0;
  staleReads = 0;
  /** The share of operations that are reads. */
  readPercent = 80;
  readonly #pool: Pool | Cluster;
  readonly #reader: Pick<Pool, 'query'>;
  readonly #database: Database;
  readonly #ownsSessions: boolean;

  /** Without `ownsSessions`, as behind a transaction pooler, a tenant is given only through `settings`. */
  constructor(pool: Pool | Cluster, database: Database, ownsSessions: boolean) {
    this.#pool = pool;
    this.#reader = 'replica' in pool ? pool.replica : pool;
    this.#database = database;
    this.#ownsSessions = ownsSessions;
  }

  /** One operation of one caller. Resolves to whether it succeeded. */
  async serve(caller: number, random: Random): Promise<boolean> {
    // A few callers are impatient, so that cancels race with everything else.
    const limits = random.percent(2) ? { timeoutMs: random.between(1, 150) } : undefined;
    try {
      if (random.percent(this.readPercent)) await this.#read(random, limits);
      else if (random.percent(10)) await this.#writeAlone(caller, limits);
      else await this.#transfer(caller, random, limits);
      return true;
    } catch (error) {
      const code = errorCode(error);
      this.errors.set(code, (this.errors.get(code) ?? 0) + 1);
      return false;
    }
  }

  async #read(random: Random, limits: CallOptions | undefined): Promise<void> {
    if (random.percent(5)) return this.#expectNoTenant(this.#reader);
    const id = random.between(0, ACCOUNTS - 1);
    const plain = random.percent(50)
      ? sql`select id, holder from accounts where id = ${id}`
      : sql`select balance, holder, id from accounts where holder = ${holderOf(id)} and id = ${id}`;
    const query = random.percent(5) ? sql`select id, holder from holders where id = ${id}` : plain;
    const { rows } = await this.#reader.query(query, limits);
    this.reads++;
    if (rows.length !== 1 || rows[0]?.id !== id || rows[0].holder !== holderOf(id)) this.wrongAnswers++;
  }

  /** A transfer of nothing, outside any transaction or tenant. If it fails, its outcome is unknown. */
  async #writeAlone(caller: number, limits: CallOptions | undefined): Promise<void> {
    const id = this.ledger.open();
    await this.#pool.query(this.#insert(id, 0, 0, 0, caller), [], limits);
    this.ledger.record(id, 'acknowledged');
  }

  async #transfer(caller: number, random: Random, limits: CallOptions | undefined): Promise<void> {
    const id = this.ledger.open();
    const payer = random.between(0, ACCOUNTS - 1);
    const payee = (payer + random.between(1, ACCOUNTS - 1)) % ACCOUNTS;
    const amount = random.between(1, 50);
    const bySettings = !this.#ownsSessions || random.percent(50);
    const settings = bySettings ? { [this.#database.tenantSetting]: tenantOf(caller) } : undefined;
    const enter = async (session: Queryable) => {
      if (bySettings) return;
      await this.#expectNoTenant(session);
      await session.query(this.#database.setTenant(tenantOf(caller)));
    };
    const move = async (session: Queryable) => {
      // Locks are taken in the order of the ids, so there is no deadlock.
      for (const account of [payer, payee].sort((a, b) => a - b)) {
        const change = account === payer ? -amount : amount;
        await session.query(sql`update accounts set balance = balance + ${change} where id = ${account}`);
      }
      await session.query(this.#insert(id, payer, payee, amount, caller));
    };

    let outcome: Outcome = 'refused';
    try {
      if (random.percent(5)) {
        // A careless caller, who leaves the transaction open.
        await this.#pool.use(
          async (lease) => {
            await enter(lease);
            await lease.query(this.#database.begin);
            await move(lease);
          },
          { settings },
        );
        return;
      }
      if (random.percent(50))
        await this.#pool.transaction((tx) => enter(tx).then(() => move(tx)), { ...limits, settings });
      else
        await this.#pool.use((lease) => enter(lease).then(() => lease.transaction(move, limits)), {
          settings,
        });
      outcome = 'acknowledged';
    } catch (error) {
      if (errorCode(error) === 'POOL_COMMIT_UNKNOWN') outcome = 'unknown';
      throw error;
    } finally {
      this.ledger.record(id, outcome);
    }
    if (this.#reader === this.#pool) return;
    const { rowCount } = await this.#reader.query(sql`select id from transfers where id = ${id}`);
    this.readBacks++;
    if (rowCount === 0) this.staleReads++;
  }

  #insert(...numbers: [id: number, payer: number, payee: number, amount: number, caller: number]): string {
    return `insert into transfers values (${numbers.join(', ')}, ${this.#database.tenant})`;
  }

  async #expectNoTenant(session: Pick<Queryable, 'query'>): Promise<void> {
    const { rows } = await session.query(`select ${this.#database.tenant} as tenant`);
    if (rows[0]?.tenant) this.foreignTenants++;
  }
}
