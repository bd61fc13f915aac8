import type { Socket } from 'node:net';
import { SqlError, unsupported } from './errors.js';
import { integer, onMessage, type Message, type Reader } from './framing.js';
import { login, prelogin } from './login.js';
import { Done, Reply, Status } from './reply.js';
import type { Argument, Instance, Session } from './session.js';
import { attempt, runScope } from './tsql/execution.js';
import { findProcedure } from './tsql/procedures.js';
import { parseBatch } from './tsql/statements.js';
import { Tokens } from './tsql/tokens.js';
import { insertRow } from './tsql/writes.js';
import type { Typed } from './values.js';
import { readType } from './wire-types.js';

const Type = {
  batch: 0x01,
  rpc: 0x03,
  attention: 0x06,
  bulk: 0x07,
  transaction: 0x0e,
  login: 0x10,
  prelogin: 0x12,
};
const MAX_PARAMETERS = 2100;
const FATAL_SEVERITY = 20;
const PROCEDURE_IDS: Partial<Record<number, string>> = {
  10: 'sp_executesql',
  11: 'sp_prepare',
  12: 'sp_execute',
  15: 'sp_unprepare',
};

async function batch(session: Session, body: Reader): Promise<void> {
  const source = body.text(body.remaining / 2);
  if (session.instance.faults.refuses?.test(source)) throw unsupported('this batch');
  await runScope({ session, variables: new Map(), nested: false }, parseBatch(source));
}

async function remoteCall(session: Session, body: Reader): Promise<void> {
  const nameLength = body.uint(2);
  const name = nameLength === 0xffff ? PROCEDURE_IDS[body.uint(2)] : body.text(nameLength);
  if (name === undefined) throw unsupported('this system procedure');
  body.uint(2);
  const args: Argument[] = [];
  while (body.remaining > 0) {
    const [parameter, flags, { type, read }] = [body.text(body.uint(1)), body.uint(1), readType(body)];
    args.push({ name: parameter, output: (flags & 1) !== 0, type, value: read() });
  }
  if (args.length > MAX_PARAMETERS)
    throw new SqlError(8003, `The incoming request has too many parameters. The most is ${MAX_PARAMETERS}.`);
  const status = await findProcedure(session, new Tokens(name).path())(session, args);
  session.reply.token(0x79, integer(status, 4));
  for (const argument of args) if (argument.output) session.reply.outputParameter(argument.name, argument);
  session.reply.done(Done.procedure);
}

function transactionRequest(session: Session, body: Reader): void {
  const operation = body.uint(2);
  const name = (): string => body.text(body.uint(1) / 2);
  if (operation === 5) {
    session.options.isolation = body.uint(1) || session.options.isolation;
    session.begin(name());
  } else if (operation === 7) session.commit();
  else if (operation === 8) session.rollback(name());
  else if (operation === 9) session.save(name());
  else throw unsupported(`transaction manager request ${operation}`);
}

async function bulkLoad(session: Session, body: Reader): Promise<void> {
  const target = session.bulkTarget;
  session.bulkTarget = undefined;
  if (!target) throw new SqlError(4022, 'Bulk load data was sent without an INSERT BULK statement.');
  const columns = Array.from({ length: body.uint(1) === 0x81 ? body.uint(2) : 0 }, () => {
    body.bytes(6);
    const decoder = readType(body);
    body.text(body.uint(1));
    return decoder;
  });
  const rows: Typed[][] = [];
  while (body.remaining > 0 && body.uint(1) === 0xd1)
    rows.push(columns.map(({ type, read }) => ({ type, value: read() })));
  await attempt(session, () => {
    for (const row of rows) insertRow(session, target.table, target.columns, row);
  });
  session.reply.done(Done.batch, rows.length);
}

const HANDLERS: Partial<Record<number, (session: Session, body: Reader) => Promise<void> | void>> = {
  [Type.batch]: batch,
  [Type.rpc]: remoteCall,
  [Type.transaction]: transactionRequest,
  [Type.bulk]: bulkLoad,
};

async function answer(session: Session, { type, body, reset, ignore }: Message): Promise<void> {
  if (type === Type.attention || ignore) {
    session.reply.done(Done.batch, undefined, type === Type.attention ? Status.attention : Status.error);
    return;
  }
  try {
    const handler = HANDLERS[type];
    if (!handler) throw unsupported(`messages of type ${type}`);
    session.reportsTransactions = type === Type.transaction || session.instance.reportsTextTransactions;
    if (session.brokenBy !== undefined)
      throw new SqlError(session.brokenBy, `The session failed with error ${session.brokenBy}.`, 'batch');
    if (reset) session.reset();
    // Skips ALL_HEADERS, whose length counts itself.
    if (type !== Type.bulk) body.bytes(body.uint(4) - 4);
    await handler(session, body);
  } catch (error) {
    if (session.signal.aborted) return;
    session.reply.error(error instanceof SqlError ? error : unsupported(`this request (${String(error)})`));
    session.reply.done(type === Type.rpc ? Done.procedure : Done.batch);
    if (error instanceof SqlError && error.severity >= FATAL_SEVERITY)
      setImmediate(() => session.socket.end());
  }
}

/** Serves one client until its socket closes. */
export function serve(socket: Socket, instance: Instance): void {
  let session: Session | undefined;
  let running = new AbortController();
  let queue = Promise.resolve();

  async function handle(message: Message, signal: AbortSignal): Promise<void> {
    if (socket.destroyed) return;
    if (session) {
      Object.assign(session, { reply: new Reply(socket), signal, busy: true });
      await answer(session, message);
      session.busy = false;
      session.reply.end();
    } else if (message.type === Type.prelogin) prelogin(socket);
    else if (message.type === Type.login) session = login(socket, instance, message.body.buffer);
    else socket.destroy();
  }

  onMessage(socket, (message) => {
    if (message.type === Type.attention) running.abort();
    else if (session) instance.requestCount++;
    const { signal } = (running = new AbortController());
    queue = queue.then(() => handle(message, signal)).catch(() => void socket.destroy());
  });
  socket.on('error', () => socket.destroy());
  socket.on('close', () => {
    running.abort();
    session?.kill();
  });
}
