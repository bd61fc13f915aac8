import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** A server: on TCP, or on a Unix socket. */
export type ProxyTarget = Address | { readonly path: string };

/** A TCP relay on a free loopback port, whose network can be made to fail. */
export interface FaultProxy extends Address, AsyncDisposable {
  /** Connections that clients have opened, refused ones included. */
  readonly attempts: number;
  /** Links that their client has not closed. */
  readonly open: number;
  /** Bytes received from clients, delivered or not. */
  readonly bytesToServer: number;
  readonly bytesToClient: number;
  /** How often a server has begun to answer something that its client sent. */
  readonly roundTrips: number;

  /** Cuts every existing link with a TCP reset. New ones work. */
  reset(): void;
  /** Resets each new connection on arrival, so that it can be counted. For an outage, also call `reset`. */
  refuse(): void;
  /** Delivers nothing, on existing links or new ones. What was sent arrives after `restore`. */
  blackHole(): void;
  /** Silences the existing links for good, as a NAT that forgets them does. New ones work. */
  dropLinks(): void;
  /** Cuts the next link on which the server says anything: the request took effect, but its answer is lost. */
  loseNextReply(): void;
  /** Adds this much to every round trip, half in each direction. */
  delay(ms: number): void;
  /** Sends new connections to another server. Existing links stay. */
  retarget(target: ProxyTarget): void;
  /** Ends `refuse`, `blackHole`, `loseNextReply` and `delay`. */
  restore(): void;
  close(): Promise<void>;
}

export async function startFaultProxy(target: ProxyTarget): Promise<FaultProxy> {
  const relay = new Relay(target);
  await relay.listen();
  return relay;
}

class Relay implements FaultProxy {
  readonly host = '127.0.0.1';
  port = 0;
  attempts = 0;
  bytesToServer = 0;
  bytesToClient = 0;
  roundTrips = 0;
  readonly links = new Set<Link>();
  holding = false;
  losingReply = false;
  oneWayMs = 0;
  #refusing = false;
  #target: ProxyTarget;
  readonly #listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    this.attempts++;
    client.on('error', () => undefined); // 'close' follows
    if (this.#refusing) client.resetAndDestroy();
    else this.links.add(new Link(this, client, this.#target));
  });

  constructor(target: ProxyTarget) {
    this.#target = target;
  }

  async listen(): Promise<void> {
    await once(this.#listener.listen(0, this.host), 'listening');
    this.port = (this.#listener.address() as AddressInfo).port;
  }

  get open(): number {
    return [...this.links].filter((link) => !link.clientLeft).length;
  }

  reset(): void {
    for (const link of this.links) link.cut();
  }

  refuse(): void {
    this.#refusing = true;
  }

  blackHole(): void {
    this.holding = true;
  }

  dropLinks(): void {
    for (const link of this.links) link.drop();
  }

  loseNextReply(): void {
    this.losingReply = true;
  }

  delay(ms: number): void {
    this.oneWayMs = ms / 2;
  }

  retarget(target: ProxyTarget): void {
    this.#target = target;
  }

  restore(): void {
    this.#refusing = this.holding = this.losingReply = false;
    this.oneWayMs = 0;
    for (const link of this.links) link.deliver();
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#listener.close(resolve));
    this.reset();
    await closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** One client's connection. All that happens on one side reaches the other in order, as a step. */
class Link {
  clientLeft = false;
  readonly #relay: Relay;
  readonly #client: Socket;
  readonly #server: Socket;
  #steps: { dueAt: number; run: () => void }[] = [];
  #timer: NodeJS.Timeout | undefined;
  #dropped = false;
  #asked = false;

  constructor(relay: Relay, client: Socket, target: ProxyTarget) {
    const where = 'path' in target ? { path: target.path } : { host: target.host, port: target.port };
    const server = connect({ ...where, noDelay: true, allowHalfOpen: true });
    this.#relay = relay;
    this.#client = client;
    this.#server = server;

    client.on('data', (chunk) => {
      relay.bytesToServer += chunk.length;
      this.#asked = true;
      this.#pass(() => forward(chunk, client, server));
    });
    server.on('data', (chunk) => {
      if (this.#dropped) return;
      if (relay.losingReply) {
        relay.losingReply = false;
        return this.cut();
      }
      relay.bytesToClient += chunk.length;
      if (this.#asked) relay.roundTrips++;
      this.#asked = false;
      this.#pass(() => forward(chunk, server, client));
    });
    client.on('end', () => this.#clientLeaves(() => server.end()));
    client.on('close', () => this.#clientLeaves(() => this.#finish()));
    server.on('end', () => this.#pass(() => client.end()));
    server.on('error', () => this.#pass(() => this.cut()));
  }

  cut(): void {
    // A socket that is shutting down cannot send a reset.
    if (this.#client.writable) this.#client.resetAndDestroy();
    else this.#client.destroy();
    this.#finish();
  }

  drop(): void {
    this.#dropped = true;
    this.#steps = [];
    if (this.clientLeft) this.#server.destroy();
  }

  deliver(): void {
    clearTimeout(this.#timer);
    for (let step; !this.#relay.holding && (step = this.#steps[0]);) {
      const waitMs = step.dueAt - performance.now();
      if (waitMs > 0) {
        this.#timer = setTimeout(() => this.deliver(), waitMs);
        return;
      }
      this.#steps.shift();
      step.run();
    }
  }

  #pass(run: () => void): void {
    if (this.#dropped) return;
    this.#steps.push({ dueAt: performance.now() + this.#relay.oneWayMs, run });
    this.deliver();
  }

  #clientLeaves(tellServer: () => void): void {
    this.clientLeft = true;
    // The client hears nothing of it, and the server is spared a session that would never end.
    if (this.#dropped) this.#server.destroy();
    this.#pass(tellServer);
  }

  #finish(): void {
    this.drop();
    this.#server.destroy();
    this.#relay.links.delete(this);
  }
}

function forward(chunk: Buffer, from: Socket, to: Socket): void {
  if (!to.writable || to.write(chunk) || from.isPaused()) return;
  from.pause();
  const resume = () => {
    to.off('drain', resume).off('close', resume);
    from.resume();
  };
  to.on('drain', resume).on('close', resume);
}
