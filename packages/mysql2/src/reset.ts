import type { Statement } from '@pool/core';
import { ignore, isPlainRead } from '@pool/core/adapter';
import { dialect } from './dialect.js';
import { errno, UNKNOWN_DATABASE } from './errors.js';
import { assignments, dropNeedlessAssignments, replay, type Origin } from './origin.js';
import type { Pipeline } from './pipeline.js';
import { queryPacket, RESET_CONNECTION } from './protocol.js';
import type { Server } from './server.js';

/** The ways to bring one session back to its origin. */
export class Resets {
  /** Resets that have not been answered. What the server reports meanwhile, they undo or have caused. */
  underWay = 0;
  readonly #pipeline: Pipeline;
  readonly #server: Server;
  readonly #origin: Origin;
  readonly #clearFoundRows: Buffer;
  /** The count for FOUND_ROWS is the one thing that outlasts a reset. */
  #hasOldCount = false;
  /** The packets of a quick reset, once a thorough one has shown that the server takes them. */
  #quick: readonly Buffer[] | undefined;

  constructor(pipeline: Pipeline, server: Server, origin: Origin) {
    this.#pipeline = pipeline;
    this.#server = server;
    this.#origin = origin;
    // MariaDB keeps its warnings and found rows until a statement reads a table.
    this.#clearFoundRows = this.#packet(`do ${server.isMariaDB ? '(select 0 from (select 0) t)' : '0'}`);
    if (server.isDirect && origin.isTracked) this.#learnQuick();
  }

  get hasQuick(): boolean {
    return this.#quick !== undefined;
  }

  /** Call it before a borrow's first statement. A plain read replaces the count by itself. */
  clearCountBefore(statement: Statement): void {
    const mayRead = statement.readsSession || (this.#pipeline.overlaps && !isPlainRead(statement));
    if (this.#hasOldCount && mayRead) this.#pipeline.tell(this.#clearFoundRows, ignore);
    this.#hasOldCount = false;
  }

  /** Undoes all that a query can do, with commands that need not be waited for. Only if `hasQuick`. */
  quick(onFailure: (error: Error) => void): void {
    this.#hasOldCount = true;
    for (const packet of this.#quick ?? []) {
      this.underWay++;
      this.#pipeline.tell(packet, (error) => {
        this.underWay--;
        if (error && errno(error) !== UNKNOWN_DATABASE) onFailure(error);
      });
    }
  }

  /** Also brings back the database, the role, and set-up that has to be run again. */
  async thorough(): Promise<'replace' | undefined> {
    const pipeline = this.#pipeline;
    const origin = this.#origin;
    this.underWay++;
    this.#hasOldCount = true;
    try {
      const reset = () => pipeline.confirm(RESET_CONNECTION);
      let inDatabase: boolean;
      if (this.#server.isDirect || this.hasQuick) {
        [, inDatabase] = await pipeline.together(() => Promise.all([reset(), this.#restore()]));
      } else {
        await reset();
        await dropNeedlessAssignments(pipeline, origin);
        inDatabase = await this.#restore();
      }
      if (!inDatabase) return 'replace';
      if (origin.replay.length > 0) {
        await replay(pipeline, this.#server, origin.replay);
        await this.#restore();
      }
      this.#learnQuick();
      return undefined;
    } finally {
      this.underWay--;
    }
  }

  /** Gives false if the session is in a database that it cannot leave. */
  async #restore(): Promise<boolean> {
    const pipeline = this.#pipeline;
    const { setRole, database } = this.#origin;
    const set = assignments(this.#origin);
    const isInNone = async () => (await pipeline.ask('select database() limit 1'))[0]?.[0] === null;
    const restoreRole = async (statement: string) => {
      // Behind a proxy a SET ROLE could pin the session, so it is sent only if the role has changed.
      const [[role] = []] = this.#server.isDirect ? [] : await pipeline.ask('select current_role() limit 1');
      if (role !== this.#origin.role || this.#server.isDirect) await pipeline.ask(statement);
    };
    const enter = (name: string) =>
      pipeline.ask(`use ${dialect.quoteIdentifier(name)}`).then(
        () => true,
        (error: unknown) => {
          // While its database is dropped no new connection can log in, so this one stays, to create it again.
          if (errno(error) !== UNKNOWN_DATABASE) throw error;
          return isInNone();
        },
      );
    const [, , inDatabase] = await pipeline.together(() =>
      Promise.all([
        set && pipeline.ask(set),
        setRole && restoreRole(setRole),
        database === null ? isInNone() : enter(database),
      ]),
    );
    return inDatabase;
  }

  #learnQuick(): void {
    const origin = this.#origin;
    const use =
      origin.hasOwnCollation && origin.database !== null
        ? `use ${dialect.quoteIdentifier(origin.database)}`
        : '';
    if (!origin.isRestorable || origin.replay.length > 0 || /[^ -~]/.test(use)) return;
    const statements = [assignments(origin), use].filter((text) => text !== '');
    this.#quick = [RESET_CONNECTION, ...statements.map((text) => this.#packet(text))];
  }

  #packet(sql: string): Buffer {
    return queryPacket(sql, this.#pipeline.hasQueryAttributes);
  }
}
