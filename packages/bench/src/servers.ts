import { adminQuery, startMysql, startPostgres, startTdsServer } from '@pool/testbed';
import { Child } from './child.js';
import { SEED } from './dataset.js';
import type { ServerName } from './scenario.js';

export interface BenchServer {
  url: string;
  version: string;
  /** Round trips received so far. */
  requestCount?: () => number;
}

/** Starts and fills each server when it is first asked for. */
export class Servers {
  readonly #started = new Map<ServerName, Promise<BenchServer>>();
  readonly #running: { stop(): Promise<void> }[] = [];

  get(name: ServerName): Promise<BenchServer> {
    const server = this.#started.get(name) ?? this.#start(name);
    this.#started.set(name, server);
    return server;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#running.map((server) => server.stop()));
  }

  async #start(name: ServerName): Promise<BenchServer> {
    switch (name) {
      case 'postgres': {
        // A checkpoint or vacuum would fall into one contestant's round.
        const settings = { shared_buffers: '256MB', autovacuum: false, checkpoint_timeout: '1h' };
        const { url } = await this.#seed(await startPostgres({ settings }), SEED.postgres);
        return { url, version: `PostgreSQL ${await versionOf(url, "current_setting('server_version')")}` };
      }
      case 'postgres-delayed': {
        const server = await this.get('postgres');
        const proxy = new Child('The delaying proxy', 'delay-proxy.js');
        this.#running.push(proxy);
        return { ...server, ...(await proxy.ask<{ url: string }>({ url: server.url })) };
      }
      case 'mysql': {
        const settings = { innodb_buffer_pool_size: '256M' };
        const { url, flavor } = await this.#seed(await startMysql({ settings }), SEED.mysql);
        return {
          url,
          version: `${flavor === 'mysql' ? 'MySQL' : 'MariaDB'} ${await versionOf(url, 'version()')}`,
        };
      }
      case 'mssql': {
        const server = await this.#seed(await startTdsServer(), SEED.mssql);
        return { url: server.url, version: 'the TDS stand-in', requestCount: () => server.requestCount() };
      }
    }
  }

  async #seed<S extends { url: string; stop(): Promise<void> }>(server: S, statements: string[]): Promise<S> {
    this.#running.push(server);
    for (const statement of statements) await adminQuery(server.url, statement);
    return server;
  }
}

async function versionOf(url: string, expression: string): Promise<string> {
  const [row] = await adminQuery<{ version: string }>(url, `select ${expression} as version`);
  return String(row?.version.split(/[ -]/)[0]);
}
