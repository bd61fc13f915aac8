import { adminQuery, startMysql, startPostgres, startTdsServer } from '@pool/testbed';
import { Child } from './child.js';
import { SEED, TENANT_ROLE } from './dataset.js';
import { describeLink } from './measure/link.js';
import type { ServerName } from './scenario.js';

export interface BenchServer {
  url: string;
  version: string;
  /** What the delaying proxy was measured to add. */
  link?: string;
  /** Round trips received so far. */
  requestCount?: () => number;
}

/** Starts and fills each server when it is first asked for. */
export class Servers {
  readonly #started = new Map<string, Promise<BenchServer>>();
  readonly #running: { stop(): Promise<void> }[] = [];

  get(name: ServerName, delayed = false): Promise<BenchServer> {
    const key = `${name} ${String(delayed)}`;
    const server = this.#started.get(key) ?? (delayed ? this.#behindProxy(name) : this.#start(name));
    this.#started.set(key, server);
    return server;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#running.map((server) => server.stop()));
  }

  async #behindProxy(name: ServerName): Promise<BenchServer> {
    const server = await this.get(name);
    const proxy = new Child('The delaying proxy', 'delay-proxy.js');
    this.#running.push(proxy);
    const { url } = await proxy.ask<{ url: string }>({ url: server.url });
    return { ...server, url, link: name === 'postgres' ? await describeLink(server.url, url) : undefined };
  }

  async #start(name: ServerName): Promise<BenchServer> {
    switch (name) {
      case 'postgres': {
        // A checkpoint or vacuum would fall into one contestant's round.
        const settings = {
          shared_buffers: '256MB',
          autovacuum: false,
          checkpoint_timeout: '1h',
          max_wal_size: '8GB',
        };
        const { url } = await this.#seed(await startPostgres({ settings }), SEED.postgres);
        await adminQuery(url, `alter role ${TENANT_ROLE} login password '${new URL(url).password}'`);
        return { url, version: `PostgreSQL ${await versionOf(url, "current_setting('server_version')")}` };
      }
      case 'mysql': {
        const settings = { innodb_buffer_pool_size: '256M' };
        const { url, flavor } = await this.#seed(await startMysql({ settings }), SEED.mysql);
        const { password, pathname } = new URL(url);
        await adminQuery(url, `create user ${TENANT_ROLE} identified by '${password}'`);
        await adminQuery(url, `grant all on ${pathname.slice(1)}.* to ${TENANT_ROLE}`);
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
