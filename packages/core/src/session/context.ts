import type { QueryCapability } from '../driver.js';
import type { Environment } from '../environment.js';
import type { ConnectionPool } from '../pool/connection-pool.js';
import { standardDialect, type Dialect } from '../sql/dialect.js';
import { StatementTexts } from '../sql/statement-texts.js';
import { SqlCompiler } from '../sql/tag.js';
import type { BorrowRules } from './rules.js';

/** The parts of the pool layer that take a connection back. */
export type ReturnDesk = Pick<
  ConnectionPool,
  'lender' | 'line' | 'checker' | 'closer' | 'faults' | 'demotion' | 'drain'
>;

/** What all borrows of one pool share. */
export class SessionContext {
  readonly env: Environment;
  readonly rules: BorrowRules;
  readonly pool: ReturnDesk;
  readonly dialect: Dialect;
  readonly texts: StatementTexts;
  readonly compiler: SqlCompiler;
  /** Called when any statement has ended, before its caller hears of that. */
  readonly answerListeners = new Set<() => void>();

  constructor(env: Environment, rules: BorrowRules, pool: ReturnDesk) {
    this.env = env;
    this.rules = rules;
    this.pool = pool;
    this.dialect = env.driver.queries?.dialect ?? standardDialect;
    this.texts = new StatementTexts(this.dialect.syntax);
    this.compiler = new SqlCompiler(this.dialect);
  }

  /** Throws for a driver that cannot run queries. */
  get queries(): QueryCapability<unknown> {
    const { queries } = this.env.driver;
    if (queries === undefined) throw this.env.unsupported('queries', 'Use lease.connection.');
    return queries;
  }

  misuse(message: string): Error {
    return this.env.error('POOL_TRANSACTION_MISUSE', message);
  }
}
