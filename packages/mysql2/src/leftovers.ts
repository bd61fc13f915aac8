import { PoolError, type SessionSettings, type Statement } from '@pool/core';
import type { Habits } from './habits.js';
import type { Pipeline } from './pipeline.js';
import { literalsOf, quoteVariable, variablesIn, type Variables } from './variables.js';

const NONE: readonly string[] = [];

/**
 * Keeps a borrower from reading user variables that a sweep has left. No server reports one that a trigger or
 * function assigns with `:=` or INTO, and only a reset clears those that nobody can name.
 */
export class Leftovers {
  /** This borrow has run stored code that changed the session, or may have. */
  ranHiddenCode = false;
  readonly #pipeline: Pipeline;
  readonly #habits: Habits;
  readonly #variables: Variables;
  /** Another borrower has had the session since its last reset. */
  #isInherited = false;
  /** Variables that hold nothing of another borrower's. */
  #cleared = NONE;

  constructor(pipeline: Pipeline, habits: Habits, variables: Variables) {
    this.#pipeline = pipeline;
    this.#habits = habits;
    this.#variables = variables;
  }

  /** After a reset. */
  clear(): void {
    this.#isInherited = this.ranHiddenCode = false;
    this.#variables.forget();
  }

  endBorrow(): void {
    this.#isInherited = true;
    this.ranHiddenCode = false;
  }

  startBorrow(): void {
    if (!this.#isInherited) return;
    this.#cleared = this.#habits.variables;
    this.#variables.distrust(this.#cleared);
  }

  noteStatement(statement: Statement): void {
    this.ranHiddenCode ||= statement.callsUnknown;
    if (statement.variablesRead.length > 0) this.#habits.reads(variablesIn(statement));
    if (this.#isInherited && statement.variablesSet.length > 0)
      this.#cleared = [...new Set([...this.#cleared, ...statement.variablesSet])];
  }

  /** Whether a borrow that starts with this statement needs a reset first. */
  mayBeRead(statement: Statement, settings: SessionSettings | undefined): boolean {
    if (!this.#isInherited) return false;
    if (statement.callsUnknown || statement.kind === 'other' || this.#habits.needsFullResets) return true;
    return statement.readsSession && uncleared(statement, this.#habits.variables, settings).length > 0;
  }

  /**
   * Later in a borrow, a reset would wipe the borrower's own state. So if it reads a variable that the program
   * has never read, which has a value that either of two borrowers could have set, the statement is refused.
   */
  checkMidBorrow(statement: Statement, settings: SessionSettings | undefined): Promise<void> | undefined {
    if (!this.#isInherited || this.ranHiddenCode || statement.variablesRead.length === 0) return undefined;
    const known = [...this.#cleared, ...statement.variablesSet, ...this.#variables.initial.keys()];
    const names = uncleared(statement, known, settings);
    if (names.length === 0) return undefined;
    this.#habits.reads(names);
    const tests = names.map((name) => `${quoteVariable(name)} is not null`);
    return this.#pipeline.ask(`select ${tests.join(', ')} limit 1`).then(([row = []]) => {
      const name = names[row.indexOf('1')];
      if (name === undefined) return void (this.#cleared = [...this.#cleared, ...names]);
      throw new PoolError(
        'POOL_SESSION_STATEMENT',
        `mysql2: a trigger or view has set @${name}, perhaps for an earlier borrower. The pool clears it before every ` +
          'borrow from now on, so run the work again. To avoid this, SET the variable at the start of the borrow.',
      );
    });
  }
}

function uncleared(statement: Statement, cleared: readonly string[], settings: SessionSettings | undefined) {
  const names = variablesIn(statement).filter((name) => !cleared.includes(name));
  if (names.length === 0) return names;
  const given = literalsOf(settings);
  return names.filter((name) => !given.has(name));
}
