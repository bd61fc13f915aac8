import { setImmediate } from 'node:timers/promises';
import { SqlError } from '../errors.js';
import {
  parseAlterDatabase,
  parseCreateDatabase,
  parseCreateTable,
  parseDrop,
  parseDropDatabase,
} from './definitions.js';
import { atomic, attempt, runAll, type Action, type Frame, type Statement } from './execution.js';
import { evaluate, parseCondition, parseValue, type Expression } from './expressions.js';
import { grammar } from './grammar.js';
import { parseCreateProcedure, parseCreateTrigger, parseExecute } from './procedures.js';
import { parseQuery, parseSelect } from './queries.js';
import {
  parseDeclare,
  parseImpersonation,
  parseKill,
  parseRaiseError,
  parseSet,
  parseThrow,
  parseTransaction,
  parseUse,
  parseWaitFor,
} from './session-statements.js';
import { Tokens } from './tokens.js';
import { parseDelete, parseInsert, parseInsertBulk, parseUpdate } from './writes.js';

Object.assign(grammar, { query: parseQuery, statements: parseStatements, batch: parseBatch });

function parseAction(tokens: Tokens): Action {
  // To add a statement, list its opening words here, before any entry that is a prefix of them.
  const parsers: Record<string, (tokens: Tokens) => Action> = {
    select: parseSelect,
    'insert bulk': parseInsertBulk,
    insert: parseInsert,
    update: parseUpdate,
    delete: parseDelete,
    'create table': parseCreateTable,
    'create database': parseCreateDatabase,
    'create procedure': () => parseCreateProcedure(tokens, false),
    'create proc': () => parseCreateProcedure(tokens, false),
    'create or alter procedure': () => parseCreateProcedure(tokens, true),
    'create trigger': parseCreateTrigger,
    'drop table': () => parseDrop(tokens, 'table'),
    'drop procedure': () => parseDrop(tokens, 'procedure'),
    'drop database': parseDropDatabase,
    'alter database': parseAlterDatabase,
    begin: () => parseTransaction(tokens, 'begin'),
    commit: () => parseTransaction(tokens, 'commit'),
    rollback: () => parseTransaction(tokens, 'rollback'),
    save: () => parseTransaction(tokens, 'save'),
    set: parseSet,
    declare: parseDeclare,
    use: parseUse,
    'waitfor delay': parseWaitFor,
    revert:
      () =>
      ({ session }) =>
        (session.impersonates = undefined),
    kill: parseKill,
    throw: parseThrow,
    raiserror: parseRaiseError,
    return: parseReturn,
  };
  return parsers[tokens.expect(...Object.keys(parsers))]?.(tokens) ?? tokens.fail();
}

function parseReturn(tokens: Tokens): Action {
  const status = tokens.seesValue() || tokens.sees('(') ? parseValue(tokens) : undefined;
  return (frame) => {
    frame.status = status ? Number(evaluate(frame, status).value) : 0;
  };
}

const holds = (frame: Frame, condition: Expression): Promise<boolean> =>
  attempt(frame.session, () => evaluate(frame, condition).value === 1n);

function parseTry(tokens: Tokens): Statement {
  const body = parseStatements(tokens);
  tokens.expect('end try begin catch');
  const handler = parseStatements(tokens);
  tokens.expect('end catch');
  return async (frame) => {
    frame.session.tryDepth++;
    try {
      await runAll(frame, body);
      return;
    } catch (error) {
      if (!(error instanceof SqlError)) throw error;
      frame.caught = error;
    } finally {
      frame.session.tryDepth--;
    }
    await runAll(frame, handler);
  };
}

function parseStatement(tokens: Tokens): Statement {
  if (tokens.accept('begin try')) return parseTry(tokens);
  if (tokens.accept('exec as user =', 'execute as user =')) return atomic(parseImpersonation(tokens));
  if (tokens.accept('exec', 'execute')) return parseExecute(tokens);
  if (tokens.accept('if')) {
    const [condition, consequence] = [parseCondition(tokens), parseStatement(tokens)];
    const alternative = tokens.accept('else', '; else') ? parseStatement(tokens) : undefined;
    return async (frame) => ((await holds(frame, condition)) ? consequence(frame) : alternative?.(frame));
  }
  if (tokens.accept('while')) {
    const [condition, body] = [parseCondition(tokens), parseStatement(tokens)];
    return async (frame) => {
      while (frame.status === undefined && (await holds(frame, condition))) {
        await runAll(frame, [body]);
        await setImmediate();
      }
    };
  }
  if (!tokens.sees('begin tran') && !tokens.sees('begin transaction') && tokens.accept('begin')) {
    const block = parseStatements(tokens);
    tokens.expect('end');
    return (frame) => runAll(frame, block);
  }
  return atomic(parseAction(tokens));
}

export function parseStatements(tokens: Tokens): Statement[] {
  const statements = [];
  while (!tokens.finished && !tokens.sees('end'))
    if (!tokens.accept(';')) statements.push(parseStatement(tokens));
  return statements;
}

/** SQL Server does not compile a text that repeats either. */
const parsed = new Map<string, Statement[]>();
const MOST_PARSED = 500;

/** The whole text is parsed before any of it runs, so a syntax error anywhere means that nothing does. */
export function parseBatch(source: string): Statement[] {
  const known = parsed.get(source);
  if (known) return known;
  const tokens = new Tokens(source);
  const statements = parseStatements(tokens);
  if (!tokens.finished) tokens.fail();
  if (parsed.size === MOST_PARSED) parsed.clear();
  parsed.set(source, statements);
  return statements;
}
