import { ignore } from '@pool/core/adapter';
import type { FieldPacket } from 'mysql2';
import {
  checkMembers,
  createQuery,
  failCommand,
  type Callback,
  type Packet,
  type Runnable,
} from './internals.js';
import { AUTOCOMMIT, errorIn, IN_TRANSACTION, queryPacket, Reply } from './protocol.js';
import type { Wire } from './wire.js';

export type Row = (string | null)[];

/** Whatever result options the user has chosen, the pool's own statements get arrays of text. */
const RAW_ROWS = { rowsAsArray: true, nestTables: false, typeCast: readText };

function readText(field: { string(encoding: string): string | null }): string | null {
  return field.string('utf8');
}

/** A command on its way to the server and back. */
export class Exchange {
  readonly command: Runnable;
  /** `undefined` for a command that is not answered as a statement is, such as a prepare or a login. */
  readonly reply: Reply | undefined;
  /** Called when the reply is over, before anything else is written. Not called if the link is lost. */
  onEnd: (reply: Reply | undefined) => void = ignore;
  /** Nothing may be written until it is over, since the server may ask for a file or a password. */
  isExclusive = false;
  isOurs = false;
  rewrite: Wire['rewrite'];
  sequenceId = 0;
  /** The command has had all that it wants of its reply. */
  isOver = false;

  constructor(command: Runnable, reply: Reply | undefined) {
    this.command = command;
    this.reply = reply;
  }
}

/** A command of the pool's that the server answers with one packet. */
class BareCommand implements Runnable {
  readonly onResult: Callback;
  readonly #bytes: Buffer;

  constructor(bytes: Buffer, onResult: Callback) {
    this.#bytes = bytes;
    this.onResult = onResult;
  }

  execute(packet: Packet | undefined, wire: Wire): boolean {
    if (packet !== undefined) {
      this.onResult(errorIn(packet));
      return true;
    }
    wire.compressedSequenceId = 0;
    wire.sequenceId = 1;
    wire.write(this.#bytes);
    return false;
  }
}

/**
 * Writes commands in order, and gives each its reply. To mysql2 it is a single command, which lasts for as
 * long as any reply is due. So commands can overlap on every version, and tracers see none of the pool's own.
 */
export class Pipeline implements Runnable {
  /** Whether a command may be written before the last one is answered. */
  overlaps = false;
  hasQueryAttributes = false;
  /** An error carries no status, so the last one may be out of date. */
  statusIsStale = false;
  onReply: (reply: Reply) => void = ignore;
  onFailure: (error: Error) => void = ignore;
  readonly #wire: Wire;
  readonly #unsent: Exchange[] = [];
  readonly #sent: Exchange[] = [];
  #status = AUTOCOMMIT;
  #turn: 'none' | 'asked' | 'held' = 'none';
  /** While above 0, commands collect unsent. */
  #holds = 0;
  #knowsPackets = false;
  #failure: Error | undefined;

  constructor(wire: Wire) {
    this.#wire = wire;
  }

  get inTransaction(): boolean {
    return (this.#status & IN_TRANSACTION) !== 0;
  }

  /** Whether the next statement would be a transaction of its own. */
  get autocommits(): boolean {
    return (this.#status & (IN_TRANSACTION | AUTOCOMMIT)) === AUTOCOMMIT;
  }

  get isRunningOurs(): boolean {
    return this.#sent[0]?.isOurs === true;
  }

  send(exchange: Exchange): void {
    if (this.#failure !== undefined) return process.nextTick(failCommand, exchange.command, this.#failure);
    this.#unsent.push(exchange);
    this.#flush();
  }

  /** Sends all that `add` sends in one write, where commands may overlap. */
  together<T>(add: () => T): T {
    this.#holds++;
    try {
      return add();
    } finally {
      this.#holds--;
      this.#flush();
    }
  }

  /** Sends a packet, or a statement in ASCII that gives no rows. `done` is called before any later reply is read. */
  tell(what: Buffer | string, done: Callback): void {
    const bytes = typeof what === 'string' ? queryPacket(what, this.hasQueryAttributes) : what;
    this.#sendOurs(new BareCommand(bytes, done));
  }

  /** Like `tell`. `done` learns whether the statement gave neither an error nor a warning. */
  check(packet: Buffer, done: (error: Error | null, passed: boolean) => void): void {
    const reply = new Reply();
    this.#sendOurs(new BareCommand(packet, (error) => done(error, !error && reply.warnings === 0)), reply);
  }

  confirm(packet: Buffer): Promise<void> {
    return new Promise((resolve, reject) =>
      this.tell(packet, (error) => (error ? reject(error) : resolve())),
    );
  }

  async ask(sql: string): Promise<Row[]> {
    return (await this.askWithFields(sql))[0];
  }

  askWithFields(sql: string): Promise<[Row[], FieldPacket[]]> {
    return new Promise((resolve, reject) => {
      const done: Callback = (error, rows, fields) =>
        error ? reject(error) : resolve([rows as Row[], fields as FieldPacket[]]);
      this.#sendOurs(createQuery({ sql, ...RAW_ROWS }, undefined, done, this.#wire.config));
    });
  }

  /** mysql2 reports the loss of the link here. */
  readonly onResult: Callback = (error) => this.onFailure(error as Error);

  fail(error: Error): void {
    this.#failure = error;
    for (const { command, isOver } of [...this.#sent.splice(0), ...this.#unsent.splice(0)])
      if (!isOver) process.nextTick(failCommand, command, error);
  }

  execute(packet: Packet | undefined): boolean {
    this.#turn = 'held';
    if (packet === undefined) this.#write();
    else if (!this.#read(packet)) return false;
    if (this.#sent.length > 0) {
      this.#flush();
      return false;
    }
    // Here mysql2 may run a statement of its own, to learn a new character set.
    this.#turn = 'none';
    this.#flush();
    return true;
  }

  #sendOurs(command: Runnable, reply = new Reply()): void {
    const exchange = new Exchange(command, reply);
    exchange.isOurs = true;
    this.send(exchange);
  }

  #flush(): void {
    if (this.#holds > 0 || this.#unsent.length === 0) return;
    if (this.#turn === 'held') return this.#write();
    if (this.#turn === 'asked') return;
    this.#turn = 'asked';
    this.#wire.enter(this);
  }

  #write(): void {
    const wire = this.#wire;
    // A stream of the user's own making need not be a socket.
    const socket: Partial<Wire['stream']> | undefined = this.#unsent.length > 1 ? wire.stream : undefined;
    this.#holds++;
    socket?.cork?.();
    try {
      for (let next; this.#mayWrite() && (next = this.#unsent.shift());) this.#start(next);
    } finally {
      this.#holds--;
      socket?.uncork?.();
    }
  }

  #mayWrite(): boolean {
    const last = this.#sent.at(-1);
    return last === undefined || (this.overlaps && !last.isExclusive);
  }

  #start(exchange: Exchange): void {
    const wire = this.#wire;
    const reading = this.#sent.length > 0 ? wire.sequenceId : undefined;
    wire.sequenceId = 0;
    wire.rewrite = exchange.rewrite;
    let awaitsReply = false;
    try {
      // Older versions wait for a reply even if they could not write the command.
      awaitsReply = !exchange.command.execute(undefined, wire) && wire.sequenceId !== 0;
    } catch (error) {
      process.nextTick(failCommand, exchange.command, error);
      if (wire.sequenceId !== 0) this.onFailure(error as Error);
    }
    wire.rewrite = undefined;
    exchange.sequenceId = wire.sequenceId;
    wire.sequenceId = reading ?? wire.sequenceId;
    if (awaitsReply) this.#sent.push(exchange);
    else exchange.onEnd(undefined);
  }

  /** Returns whether the packet ended a reply. */
  #read(packet: Packet): boolean {
    const exchange = this.#sent[0];
    if (exchange === undefined) return false;
    const { reply } = exchange;
    this.#holds++;
    try {
      if (!this.#knowsPackets) checkMembers(packet, ['buffer', 'offset', 'end']);
      this.#knowsPackets = true;
      reply?.take(packet);
      if (reply?.isComplete) this.#noteReply(reply);
      // Older versions give up on a reply at a row that they cannot parse.
      exchange.isOver ||= exchange.command.execute(packet, this.#wire);
      if (!(reply?.isComplete ?? exchange.isOver) || this.#failure !== undefined) return false;
      this.#sent.shift();
      const next = this.#sent[0];
      if (next !== undefined) this.#wire.sequenceId = next.sequenceId;
      exchange.onEnd(reply);
      return true;
    } finally {
      this.#holds--;
    }
  }

  #noteReply(reply: Reply): void {
    this.statusIsStale = reply.status === undefined;
    this.#status = reply.status ?? this.#status;
    if (this.#sent.length === 1) this.#wire.serverStatus = this.#status;
    this.onReply(reply);
  }
}
