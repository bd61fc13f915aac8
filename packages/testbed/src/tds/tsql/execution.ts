import { SqlError } from '../errors.js';
import { Done } from '../reply.js';
import type { Argument, Procedure, Session } from '../session.js';
import { Blocked } from '../storage.js';
import { convert, type Column, type Typed } from '../values.js';

/** One running batch or procedure. */
export interface Frame {
  session: Session;
  /** By lower-case name. */
  variables: Map<string, Typed>;
  nested: boolean;
  /** Set by RETURN. */
  status?: number;
  /** The error that the running CATCH block handles. */
  caught?: SqlError | undefined;
}
/** Returns the number of rows that it affected, if it is the kind that counts them. */
export type Action = (frame: Frame) => unknown;
export type Statement = (frame: Frame) => Promise<void>;

export interface Parameter extends Column {
  output: boolean;
  fallback?: (frame: Frame) => Typed;
}

export function variable({ variables }: Frame, name: string): Typed {
  const found = variables.get(name.toLowerCase());
  if (!found) throw new SqlError(137, `Must declare the scalar variable "${name}".`, 'scope', 15);
  return found;
}

export function assign(target: Typed, source: Typed): void {
  target.value = convert(source.value, source.type, target.type);
}

/** Runs `work` all or nothing, waiting out other sessions' locks, and applies XACT_ABORT if it fails. */
export async function attempt<T>(session: Session, work: () => T): Promise<Awaited<T>> {
  const { lock_timeout } = session.options;
  const deadline = lock_timeout < 0 ? Infinity : performance.now() + lock_timeout;
  try {
    for (;;) {
      const mark = session.log.length;
      try {
        session.throwIfStopped();
        const result = work();
        session.autocommit();
        return await result;
      } catch (error) {
        session.undo(mark);
        if (!(error instanceof Blocked)) throw error;
        const holder = session.instance.sessions.get(error.holder.id);
        if (holder && (await session.waitFor(holder, deadline))) continue;
        throw new SqlError(1222, 'Lock request time out period exceeded.');
      }
    }
  } catch (error) {
    const ends = error instanceof SqlError ? error.ends : 'batch';
    if (ends !== 'transaction' && (ends === 'nothing' || !session.options.xact_abort)) throw error;
    session.abortTransaction();
    throw error instanceof SqlError
      ? new SqlError(error.number, error.message, 'transaction', error.severity, error.state)
      : error;
  }
}

function finish({ session, nested }: Frame, count?: number): void {
  session.rowCount = count ?? 0;
  session.reply.done(nested ? Done.inProcedure : Done.batch, session.options.nocount ? undefined : count);
}

/** Reports an error that ends no more than `reach`, and passes on any other. */
async function containing(reach: string[], frame: Frame, work: () => Promise<void>): Promise<boolean> {
  try {
    await work();
    return true;
  } catch (error) {
    if (!(error instanceof SqlError && reach.includes(error.ends))) throw error;
    if (frame.session.tryDepth > 0 && error.severity > 10) throw error;
    frame.session.reply.error(error);
    finish(frame);
    return false;
  }
}

/** Makes a statement of an action that does not hold other statements. */
export function atomic(action: Action): Statement {
  return async (frame) => {
    const count = await attempt(frame.session, () => action(frame));
    finish(frame, typeof count === 'number' ? count : undefined);
  };
}

export async function runAll(frame: Frame, statements: Statement[]): Promise<void> {
  for (const statement of statements) {
    if (frame.status === undefined) await containing(['nothing', 'statement'], frame, () => statement(frame));
  }
}

/** Resolves false if an error ended the scope early. */
export function runScope(frame: Frame, statements: Statement[]): Promise<boolean> {
  return containing(['scope'], frame, () => runAll(frame, statements));
}

/** Pairs arguments with parameter names, by name or else by position. */
export function matchArguments(names: string[], args: Argument[]): (Argument | undefined)[] {
  const matched: Argument[] = [];
  for (const [position, argument] of args.entries()) {
    const at = argument.name
      ? names.findIndex((name) => name.toLowerCase() === argument.name.toLowerCase())
      : position;
    if (at < 0) throw new SqlError(8145, `${argument.name} is not a parameter for the procedure.`);
    if (at >= names.length)
      throw new SqlError(8144, 'Procedure or function has too many arguments specified.');
    matched[at] = argument;
  }
  return matched;
}

/** SET options, USE and temporary tables last only as long as the call. */
export function procedure(
  parameters: Parameter[],
  body: Statement[],
  missingArgumentError: number,
): Procedure {
  return async (session, args) => {
    const frame: Frame = { session, variables: new Map(), nested: true };
    const matched = matchArguments(
      parameters.map(({ name }) => name),
      args,
    );
    for (const [at, { name, type, output, fallback }] of parameters.entries()) {
      const given = matched[at] ?? fallback?.(frame);
      if (!given)
        throw new SqlError(
          missingArgumentError,
          `The call expects parameter '${name}', which was not supplied.`,
        );
      if (matched[at]?.output && !output)
        throw new SqlError(8162, `The formal parameter "${name}" was not declared as an OUTPUT parameter.`);
      frame.variables.set(name.toLowerCase(), { type, value: convert(given.value, given.type, type) });
    }
    const { options, database, transactionCount, scopeIdentity } = session;
    session.scopeIdentity = null;
    session.options = { ...options };
    session.temporaryTables.push(new Map());
    try {
      const completed = await runScope(frame, body);
      if (
        completed &&
        session.transactionCount !== transactionCount &&
        !session.options.implicit_transactions
      ) {
        const message = `Transaction count after EXECUTE indicates a mismatching number of BEGIN and COMMIT statements. Previous count = ${transactionCount}, current count = ${session.transactionCount}.`;
        session.reply.error(new SqlError(266, message));
      }
    } finally {
      session.options = options;
      session.scopeIdentity = scopeIdentity;
      session.temporaryTables.pop();
      if (session.database !== database) session.use(database);
    }
    for (const [at, { name }] of parameters.entries())
      if (matched[at]?.output) assign(matched[at], variable(frame, name));
    return frame.status ?? 0;
  };
}
