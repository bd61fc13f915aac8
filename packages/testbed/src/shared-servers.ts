import { randomBytes } from 'node:crypto';
import { adminQuery } from './admin-query.js';
import { startByKind, type ServerKind } from './kinds.js';

/** Hands out fresh databases, starting a server of each kind when it is first asked for. */
export class SharedServers {
  readonly #urls = new Map<ServerKind, Promise<string>>();
  readonly #cleanUps: (() => Promise<unknown>)[] = [];
  readonly #requests: Promise<string>[] = [];

  database(kind: ServerKind): Promise<string> {
    const request = this.#createDatabase(kind);
    this.#requests.push(request);
    return request;
  }

  /** Stops the servers that were started, and drops the databases made on the others. */
  async close(): Promise<void> {
    await Promise.allSettled(this.#requests.splice(0));
    this.#urls.clear();
    const failures: unknown[] = [];
    for (const cleanUp of this.#cleanUps.splice(0))
      await cleanUp().catch((error: unknown) => failures.push(error));
    if (failures.length > 0) throw new AggregateError(failures, 'Some test databases were left behind');
  }

  async #createDatabase(kind: ServerKind): Promise<string> {
    const given = process.env[`${kind.toUpperCase()}_URL`]?.trim();
    if (kind === 'mssql') return given || this.#start(kind);

    const serverUrl = given || (await this.#startOnce(kind));
    const name = `pool_test_${randomBytes(6).toString('hex')}`;
    if (!URL.canParse(serverUrl)) throw new Error(`${kind.toUpperCase()}_URL is not a URL`);
    await adminQuery(serverUrl, `create database ${name}`);
    const drop = `drop database if exists ${name}${kind === 'postgres' ? ' with (force)' : ''}`;
    if (given) this.#cleanUps.push(() => adminQuery(given, drop));
    return Object.assign(new URL(serverUrl), { pathname: `/${name}` }).href;
  }

  #startOnce(kind: ServerKind): Promise<string> {
    const url = this.#urls.get(kind) ?? this.#start(kind);
    this.#urls.set(kind, url);
    return url;
  }

  async #start(kind: ServerKind): Promise<string> {
    const server = await startByKind[kind]();
    this.#cleanUps.push(() => server.stop());
    return server.url;
  }
}
