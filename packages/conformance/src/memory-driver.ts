import type { Driver } from '@pool/core';
import type { Harness } from './harness.js';

/** Stands in for a server: all that it has is a set of open sessions. */
export class MemoryServer {
  readonly sessions = new Set<number>();
  lastId = 0;
}

export interface MemoryConnection {
  /** Gives the session's id, or rejects if the session has ended. */
  ping(): Promise<number>;
  end(): void;
}

/** The smallest driver that passes the suite. Copy it, and put your client library's calls in. */
export function memoryDriver(server: MemoryServer): Driver<MemoryConnection> {
  return {
    name: 'memory',
    connect() {
      const id = ++server.lastId;
      server.sessions.add(id);
      return Promise.resolve({
        ping: () =>
          server.sessions.has(id) ? Promise.resolve(id) : Promise.reject(new Error('The session has ended.')),
        end: () => server.sessions.delete(id),
      });
    },
    async validate(connection) {
      await connection.ping();
    },
    close(connection) {
      connection.end();
      return Promise.resolve();
    },
  };
}

export function memoryHarness(server = new MemoryServer()): Harness<MemoryConnection> {
  return {
    driver: () => memoryDriver(server),
    sessionId: (session) => session.connection.ping(),
    kill: (id) => Promise.resolve(server.sessions.delete(Number(id))),
    isOpen: (id) => Promise.resolve(server.sessions.has(Number(id))),
  };
}
