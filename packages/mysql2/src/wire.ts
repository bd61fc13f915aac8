import { ignore } from '@pool/core/adapter';
import { untyped, type Command, type Packet, type Runnable } from './internals.js';

/** mysql2's connection, made to hand its commands to the pool, which decides when each is sent. */
export class Wire extends untyped.Connection {
  /** Gets each command that is added outside `capture`. Until it is set, mysql2 runs them itself. */
  onCommand: ((command: Command) => void) | undefined;
  onPause: () => void = ignore;
  /** Changes the next packet before it is written. */
  rewrite: ((packet: Buffer) => void) | undefined;
  isPaused = false;
  private captured: Runnable[] | undefined;

  /** Gives the last command that `add` adds, unsent. If the connection is closed, mysql2 fails it and adds none. */
  capture(add: () => unknown): Command | undefined {
    const outer = this.captured;
    const captured: Runnable[] = (this.captured = []);
    try {
      add();
    } finally {
      this.captured = outer;
    }
    return captured.at(-1) as Command | undefined;
  }

  /** Has mysql2 start a command in its turn, and give it every packet until it is over. */
  enter(command: Runnable): void {
    super.addCommand(command);
  }

  override addCommand<T extends Runnable>(command: T): T {
    if (this.captured !== undefined) this.captured.push(command);
    else if (this.onCommand !== undefined) this.onCommand(command as unknown as Command);
    else super.addCommand(command);
    return command;
  }

  override writePacket(packet: Packet): void {
    this.rewrite?.(packet.buffer);
    super.writePacket(packet);
  }

  override pause(): void {
    this.isPaused = true;
    super.pause();
    this.onPause();
  }

  override resume(): void {
    this.isPaused = false;
    super.resume();
  }

  override startTLS(onSecure: unknown): void {
    // For an IP address mysql2 gives Node no name, and Node would check the certificate for "localhost".
    this.stream._host = this.config.host;
    super.startTLS(onSecure);
  }
}
