import type { Statement } from '@pool/core';
import { hintsOf } from '@pool/core/adapter';
import { dialect } from './dialect.js';
import { errno, READ_ONLY_TRANSACTION, unlessLost } from './errors.js';
import type { Pipeline, Row } from './pipeline.js';
import type { Server } from './server.js';
import { isPlainName, quoteVariable, textLiteral, variablesIn } from './variables.js';

/** The login sets these, and a reset does not. */
const LOGIN_VARIABLES = ['character_set_client', 'character_set_results', 'collation_connection', 'sql_mode'];
const READ_LOGIN_VARIABLES = `select ${LOGIN_VARIABLES.map((name) => `@@${name}`).join(', ')}`;
const TRACKING = 'session_track_state_change';
/** Errors for a SET of a variable that no session can set. */
const NOT_SETTABLE = [1229, 1238, 1621];
/** Temporary tables, and the statements and handlers of PREPARE and HANDLER, cannot be read back. */
const COUNT_OBJECTS =
  "show session status where variable_name in ('Com_create_table', 'Com_create_temporary_table', 'Com_prepare_sql', 'Com_ha_open')";
const NUMERIC_TYPES = [0x03, 0x08, 0xf6];
const DOUBLE = 0x05;

/** What a session is like when it is new and set up, as the means to make it so after a reset. */
export interface Origin {
  /** Whether the server reports changes to the session. */
  readonly isTracked: boolean;
  /** Whether the server shows which user variables exist. Without that, only a reset is sure to leave none. */
  showsVariables: boolean;
  /** A literal for each system variable that a reset would change. */
  readonly system: Map<string, string>;
  readonly user: Map<string, string>;
  readonly database: string | null;
  /** A reset also forgets the database's own collation, until the next USE. */
  readonly hasOwnCollation: boolean;
  readonly role: string | null | undefined;
  readonly setRole: string | undefined;
  /** Set-up that left what cannot be read back, such as a temporary table. */
  replay: readonly Statement[];
  /** False if set-up did what can neither be read back nor be repeated without a write. */
  isRestorable: boolean;
  holdsLocks: boolean;
}

/**
 * Reads the session back after `setUp`, and has a server that is reached directly report changes to it. Gives
 * `undefined` if the server will not say. `hiddenChange`: it reported a change that no text of `setUp` shows.
 */
export async function readOrigin(
  pipeline: Pipeline,
  server: Server,
  setUp: readonly Statement[],
  hiddenChange: boolean,
): Promise<Origin | undefined> {
  const more = `database(), @@collation_database <> @@collation_server, @@init_connect${server.hasRoles ? ', current_role()' : ''}`;
  const [rows, tracking, showsVariables] = await pipeline.together(() =>
    Promise.all([
      pipeline.ask(`${READ_LOGIN_VARIABLES}, ${more} limit 1`).catch(unlessLost),
      server.isDirect ? pipeline.ask(`set ${TRACKING} = 1`).catch(unlessLost) : undefined,
      server.isDirect && canSeeVariables(pipeline, server),
    ]),
  );
  const row = rows?.[0];
  if (row === undefined) return undefined;
  const [database = null, hasOwnCollation, init, role] = row.slice(LOGIN_VARIABLES.length);
  // MySQL gives a list that is quoted already, or NONE. MariaDB gives one bare name.
  const roles = role && server.isMariaDB ? dialect.quoteIdentifier(role) : role;
  const origin: Origin = {
    isTracked: tracking !== undefined,
    showsVariables,
    system: loginLiterals(row),
    user: new Map(),
    database,
    hasOwnCollation: hasOwnCollation === '1',
    role,
    setRole: roles === undefined ? undefined : `set role ${roles ?? 'none'}`,
    replay: [],
    isRestorable: true,
    holdsLocks: setUp.some(({ needsSession }) => needsSession === 'lock'),
  };
  if (origin.isTracked) origin.system.set(TRACKING, '1');
  if (setUp.length === 0 && !init) return origin;
  try {
    await readSetUp(pipeline, server, origin, init ?? '', setUp, hiddenChange);
  } catch (error) {
    unlessLost(error);
    origin.isRestorable = false;
  }
  return origin;
}

/** MySQL has a table with no rows for a session that its performance schema had no room for. */
async function canSeeVariables(pipeline: Pipeline, server: Server): Promise<boolean> {
  const thread = server.isMariaDB ? '1' : 'ps_current_thread_id()';
  const rows = await pipeline
    .ask(`select ${thread}, count(*) from ${server.variablesTable} limit 1`)
    .catch(unlessLost);
  return typeof rows?.[0]?.[0] === 'string';
}

function loginLiterals(row: Row): Map<string, string> {
  return new Map(LOGIN_VARIABLES.map((name, at) => [name, systemLiteral(name, row[at] ?? '')]));
}

function systemLiteral(name: string, value: string): string {
  if (value === '' && name === 'character_set_results') return 'null';
  if (/^\d+(\.\d+)?$/.test(value)) return value;
  return /^[\w,:+=-]+$/.test(value) ? `'${value}'` : textLiteral(value);
}

async function readSetUp(
  pipeline: Pipeline,
  server: Server,
  origin: Origin,
  init: string,
  setUp: readonly Statement[],
  hiddenChange: boolean,
): Promise<void> {
  await readSystemVariables(pipeline, origin);
  // The usual audit of logins calls this one, which is no stored function.
  const initial = { text: init, ...hintsOf(init.replaceAll(/\bconnection_id\(\)/gi, '0'), dialect.syntax) };
  const all = init === '' ? setUp : [initial, ...setUp];
  if (!server.isDirect) origin.showsVariables = await canSeeVariables(pipeline, server);
  const listed = origin.showsVariables
    ? await pipeline.ask(`select variable_name from ${server.variablesTable}`)
    : undefined;
  const names = listed?.map(([name]) => name?.toLowerCase() ?? '') ?? all.flatMap(variablesIn);
  await readUserVariables(pipeline, origin, [...new Set(names)]);

  const callsUnknown = setUp.some((step) => step.callsUnknown);
  const madeObjects = (await pipeline.ask(COUNT_OBJECTS)).some(([, count]) => count !== '0');
  // Neither init_connect nor the write that fired a trigger can be run again.
  const hasUnlisted = listed === undefined && (initial.callsUnknown || (hiddenChange && !callsUnknown));
  const hasInitialObjects = madeObjects && (initial.callsUnknown || initial.kind === 'other') && init !== '';
  if (origin.holdsLocks || hasUnlisted || hasInitialObjects) origin.isRestorable = false;
  if (!origin.isRestorable || !(madeObjects || (callsUnknown && listed === undefined))) return;
  origin.replay = setUp.filter(({ single, leavesTransaction }) => !single || leavesTransaction === undefined);
  // Tried now, while a failure leaves the session as it is.
  await replay(pipeline, server, origin.replay.filter(doesSeveralThings)).finally(() =>
    pipeline.ask(assignments(origin)),
  );
}

/** If it is stopped at a write, it may have had more to do to the session. */
function doesSeveralThings({ text, kind, single, callsUnknown, needsSession }: Statement): boolean {
  if (kind === 'write' || needsSession === 'temporary table') return false;
  return !single || callsUnknown || /^\s*call\b/i.test(text);
}

async function readSystemVariables(pipeline: Pipeline, origin: Origin): Promise<void> {
  const [session, global] = await pipeline.together(() =>
    Promise.all([pipeline.ask('show session variables'), pipeline.ask('show global variables')]),
  );
  const defaults = new Map([['sql_log_bin', 'ON'], ...(global as [string, string | null][])]);
  const changed = (session as [string, string | null][]).filter(
    ([name, value]) => defaults.has(name) && defaults.get(name) !== value,
  );
  for (const [name, value] of changed) {
    if (origin.system.has(name) || /_(database|connection)$/.test(name)) continue;
    const literal = systemLiteral(name, value ?? '');
    try {
      await pipeline.ask(`set session ${name} = ${literal}`);
      origin.system.set(name, literal);
    } catch (error) {
      if (!NOT_SETTABLE.includes(errno(error) ?? 0)) throw error;
    }
  }
}

async function readUserVariables(pipeline: Pipeline, origin: Origin, names: string[]): Promise<void> {
  for (const name of names) {
    const variable = quoteVariable(name);
    const [[row = []], [field]] = await pipeline.askWithFields(
      `select ${variable}, hex(${variable}), charset(${variable}), collation(${variable}) limit 1`,
    );
    const [text, hex, charset, collation] = row as string[];
    const type = field?.columnType ?? 0;
    let literal = `_${charset} x'${hex}' collate \`${collation}\``;
    if (typeof text !== 'string') literal = 'null';
    else if (type === DOUBLE) literal = /e/i.test(text) ? text : `${text}e0`;
    else if (NUMERIC_TYPES.includes(type)) literal = text;
    origin.user.set(name, literal);
    if (!isPlainName(name)) origin.isRestorable = origin.showsVariables = false;
  }
}

/** The SET that follows a reset, in ASCII. Empty if there is nothing to set. */
export function assignments({ system, user }: Origin): string {
  const all = [...system, ...[...user].map(([name, literal]) => [quoteVariable(name), literal])];
  return all.length === 0 ? '' : `set ${all.map((pair) => pair.join(' = ')).join(', ')}`;
}

/** A proxy's reset may bring back the login's variables by itself, and a needless SET could pin the session. */
export async function dropNeedlessAssignments(pipeline: Pipeline, { system }: Origin): Promise<void> {
  const [row = []] = await pipeline.ask(`${READ_LOGIN_VARIABLES} limit 1`);
  for (const [name, literal] of loginLiterals(row)) if (system.get(name) === literal) system.delete(name);
}

/**
 * Runs set-up again in a read-only session, so that it is the server that keeps a write from being repeated.
 * Such a session can fill a temporary table, but not make one.
 */
export async function replay(
  pipeline: Pipeline,
  server: Server,
  statements: readonly Statement[],
): Promise<void> {
  const access = (readOnly: boolean) =>
    pipeline.ask(`set session transaction read ${readOnly ? 'only' : 'write'}`);
  const [[wasReadOnly] = []] = await pipeline.ask(`select @@${server.readOnlyVariable} + 0 limit 1`);
  try {
    for (const statement of statements) {
      await access(statement.needsSession !== 'temporary table');
      await pipeline.ask(statement.text).catch((error: unknown) => {
        if (errno(error) !== READ_ONLY_TRANSACTION || doesSeveralThings(statement)) throw error;
      });
    }
  } finally {
    await access(wasReadOnly === '1');
  }
}
