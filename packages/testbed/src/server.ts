import type { ChildProcess } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { adminQuery } from './admin-query.js';
import { exited, isRunning, type Sandbox } from './sandbox.js';
import { waitUntil } from './wait-until.js';

export const HOST = '127.0.0.1';

export interface HaltOptions {
  /** Kill the server with no orderly shutdown. It recovers its committed transactions at the next start. */
  crash?: boolean;
}

export interface Server extends AsyncDisposable {
  /** Connects as a superuser, with its password. */
  readonly url: string;
  readonly host: string;
  readonly port: number;
  /** The Unix socket file. */
  readonly socketPath: string;
  /** Ends the server and removes its data. */
  stop(): Promise<void>;
  /** Ends the process, but keeps the data and the port for `start`. */
  halt(options?: HaltOptions): Promise<void>;
  /** Resolves once the server answers queries. Does nothing if it is running. */
  start(): Promise<void>;
  restart(options?: HaltOptions): Promise<void>;
}

export type Settings = Record<string, string | number | boolean>;

export interface ServerOptions {
  /** Offer TLS, with a certificate for localhost, 127.0.0.1 and ::1. Without it the server has no TLS. */
  tls?: boolean;
  /** Listen on ::1 as well. */
  ipv6?: boolean;
  /** The server's own settings, which override the testbed's. */
  settings?: Settings;
}

interface Launch {
  program: string;
  args: string[];
  /** Asks for an orderly shutdown that does not wait for clients. */
  haltSignal: NodeJS.Signals;
  url: string;
  socketPath: string;
}

export function listenAddresses({ ipv6 }: ServerOptions): string {
  return ipv6 ? `${HOST},::1` : HOST;
}

export async function startServer(sandbox: Sandbox, launch: Launch): Promise<Server> {
  const { program, args, haltSignal, url, socketPath } = launch;
  let child: ChildProcess | undefined;
  let stopped = false;

  async function start() {
    if (stopped) throw new Error('A stopped server has no data to start from: use halt() to keep it');
    if (child && isRunning(child)) return;
    const started = (child = await sandbox.launch(program, args));
    let refusal: unknown;
    try {
      await waitUntil('it answers', async () => {
        if (!isRunning(started)) throw new Error('It exited');
        refusal = await adminQuery(url, 'select 1').then(
          () => undefined,
          (error: unknown) => error,
        );
        return refusal === undefined;
      });
    } catch (error) {
      await halt({ crash: true });
      const log = (await readFile(sandbox.logFile, 'utf8')).slice(-3000);
      throw new Error(`${program} did not start. ${(error as Error).message}. Its log ends:\n${log}`, {
        cause: refusal,
      });
    }
  }

  async function halt({ crash }: HaltOptions = {}) {
    if (!child) return;
    child.kill(crash ? sandbox.crashSignal : haltSignal);
    await exited(child);
  }

  async function stop() {
    stopped = true;
    await halt({ crash: true });
    await sandbox.remove();
  }

  // Calls take turns, so that overlapping ones never run two processes on the same data.
  let previous: Promise<unknown> = Promise.resolve();
  function inTurn(step: () => Promise<void>) {
    const result = previous.then(step);
    previous = result.catch(() => undefined);
    return result;
  }

  await sandbox.handOver();
  await start();
  return {
    url,
    host: HOST,
    port: Number(new URL(url).port),
    socketPath,
    start: () => inTurn(start),
    halt: (options) => inTurn(() => halt(options)),
    restart: (options) => inTurn(() => halt(options).then(start)),
    stop: () => inTurn(stop),
    [Symbol.asyncDispose]: () => inTurn(stop),
  };
}
