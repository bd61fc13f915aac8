import { PoolError } from '@pool/core';
import { dialect } from './dialect.js';
import { classify, errno, UNKNOWN_DATABASE } from './errors.js';
import type { Row, Session } from './session.js';

/** What a reset does not bring back by itself. Login flags and `init_connect` go into these. */
const VARIABLES = [
  'character_set_client',
  'character_set_results',
  'collation_connection',
  'sql_mode',
  'time_zone',
];
const READ_SESSION =
  `select ${VARIABLES.map((name) => `@@${name}`).join(', ')}, database(), @@init_connect` +
  ' /*!80000 , current_role() */ /*M!100005 , current_role() */';
const TRACK_CHANGES = 'session_track_state_change = 1';
const RESTORABLE_INIT = new RegExp(
  `^set (names [\\w' ]+|(session )?(${VARIABLES.join('|')}) ?= ?(\\w+|'[^']*'))$`,
  'i',
);

interface Origin {
  readonly statements: readonly string[];
  readonly charsetNumber: number;
}

const origins = new WeakMap<Session, Origin>();

/** Notes what a new session looks like, and has the server report changes to it. */
export async function recordOrigin(session: Session): Promise<void> {
  const { wire } = session;
  origins.delete(session);
  // A proxy may know neither statement. Its connections still work, but are replaced instead of reset.
  const tolerate = (error: unknown) => {
    if (classify(error) === 'lost') throw error;
    return undefined;
  };
  const [rows, tracking] = await Promise.all(
    sendAll(session, [READ_SESSION, `set ${TRACK_CHANGES}`]).map((reply) => reply.catch(tolerate)),
  );
  await session.settle();

  const row = (rows as (string | null)[][] | undefined)?.[0];
  if (row === undefined) return;
  const [database = null, init, role] = row.slice(VARIABLES.length);
  const initStatements = (init ?? '').split(';').map((text) => text.trim().replace(/\s+/g, ' '));
  if (!initStatements.every((text) => text === '' || RESTORABLE_INIT.test(text))) return;

  const assignments = VARIABLES.map((name, at) => `${name} = ${wire.escape(row[at])}`);
  const statements = [`set ${[...assignments, ...(tracking ? [TRACK_CHANGES] : [])].join(', ')}`];
  // MySQL gives a list that is quoted already, or NONE. MariaDB gives one bare name.
  if (role === null) statements.push('set role none');
  else if (role !== undefined)
    statements.push(`set role ${wire.mariadbVersion ? dialect.quoteIdentifier(role) : role}`);
  statements.push(database === null ? 'select database()' : `use ${dialect.quoteIdentifier(database)}`);
  origins.set(session, {
    statements,
    charsetNumber: wire.config.charsetNumber,
  });
}

/** One round trip. Rejects if the session cannot be made like a new one, and the pool then replaces it. */
export async function reset(session: Session): Promise<void> {
  const { wire } = session;
  const origin = origins.get(session);
  if (origin === undefined) throw cannotReset('the server set it up in a way that a reset would undo');
  session.epoch++;
  wire.config.charsetNumber = origin.charsetNumber;
  const replies: Promise<unknown>[] = [];
  wire.together(() => {
    replies.push(
      new Promise((resolve, reject) => wire.reset((error) => (error ? reject(error) : resolve(error)))),
    );
    for (const sql of origin.statements) replies.push(session.run(sql));
  });
  // While its database is dropped no new connection can log in, so this one stays, to create it again.
  const last = replies.pop()?.catch((error: unknown) => {
    if (errno(error) !== UNKNOWN_DATABASE) throw error;
    return session.run('select database()');
  });
  const [database] = await Promise.all([last, ...replies]);
  if (Array.isArray(database) && (database as Row[])[0]?.[0] !== null)
    throw cannotReset('it has no database of its own to go back to, and USE cannot be undone');
  await session.settle();
}

function sendAll(session: Session, statements: readonly string[]): Promise<unknown>[] {
  const replies: Promise<unknown>[] = [];
  session.wire.together(() => replies.push(...statements.map((sql) => session.run(sql))));
  return replies;
}

function cannotReset(reason: string): Error {
  return new PoolError('POOL_UNSUPPORTED', `mysql2: the session cannot be reset, because ${reason}.`);
}
