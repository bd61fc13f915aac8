import type { Hints } from '@pool/core';
import { unlessLost } from '../server.js';
import type { WireValues } from '../wire/script.js';
import { rank, type SettingPairs } from './settings.js';
import { customNames, namesIn, OPAQUE, sourcesOf, type Query } from './sources.js';

export interface SetUpStatement {
  readonly text: string;
  readonly values: WireValues;
  readonly hints: Hints;
}

/** What set-up has left in a session, which every reset must keep or bring back. */
export interface SetUp {
  readonly settings: SettingPairs;
  readonly channels: readonly string[];
  readonly cursors: readonly string[];
  readonly statements: readonly string[];
  /** Advisory locks, as `LOCK_KEY` spells them. */
  readonly locks: readonly string[];
  /** Temporary objects, as `OBJECT_KEY` spells them. */
  readonly objects: readonly string[];
  /** Temporary tables that it left empty. */
  readonly emptyTables: readonly string[];
  /** Calls that write nothing, and may make settings whose names are not known. */
  readonly replayed: readonly SetUpStatement[];
}

export const NO_SET_UP: SetUp = {
  settings: [],
  channels: [],
  cursors: [],
  statements: [],
  locks: [],
  objects: [],
  emptyTables: [],
  replayed: [],
};

export const OWN_LOCKS = `pg_catalog.pg_locks where locktype = 'advisory' and pid = pg_catalog.pg_backend_pid()`;
export const LOCK_KEY = `pg_catalog.concat_ws(' ', classid, objid, objsubid, mode)`;
export const TEMPORARY_OBJECTS = `pg_catalog.pg_depend
  where refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass and refobjid = pg_catalog.pg_my_temp_schema()`;
export const OBJECT_KEY = `pg_catalog.concat_ws(' ', classid, objid)`;

/** What a session holds. It takes the names of the custom settings to look at. */
export const STATE = `select 'setting', name, setting from pg_catalog.pg_settings
    where source = 'session' and name not like 'transaction\\_%'
  union all select 'setting', name, pg_catalog.current_setting(name, true)
    from pg_catalog.unnest($1::text[]) name where pg_catalog.current_setting(name, true) is not null
  union all select 'channel', name, null from pg_catalog.pg_listening_channels() name
  union all select 'cursor', name, null from pg_catalog.pg_cursors where is_holdable
  union all select 'statement', name, null from pg_catalog.pg_prepared_statements where from_sql
  union all select 'lock', ${LOCK_KEY}, null from ${OWN_LOCKS}
  union all select 'object', ${OBJECT_KEY}, (select c.oid::pg_catalog.regclass::text from pg_catalog.pg_class c
      where c.tableoid = classid and c.oid = objid and relkind = 'r' and pg_catalog.pg_relation_size(c.oid) = 0)
    from ${TEMPORARY_OBJECTS}`;

/**
 * Finds out what set-up has done. PostgreSQL lists no custom settings, so their names are taken from set-up's
 * texts, values and functions. Gives `undefined` if a reset might lose something.
 */
export async function readSetUp(
  query: Query,
  sent: readonly SetUpStatement[],
  initial: { role: string | null | undefined; user: string | undefined },
): Promise<SetUp | undefined> {
  const texts = sent.flatMap(({ text, values }) => [
    text,
    ...values.filter((value) => typeof value === 'string'),
  ]);
  const replayed = [];
  for (const statement of sent) {
    if (!['read', 'write', 'other'].includes(statement.hints.kind)) continue;
    const sources = await sourcesOf(query, namesIn([statement.text]), true);
    texts.push(...sources);
    // A name that is simply a value is among the candidates.
    const own = statement.text.replaceAll(/set_config\s*\(\s*\$\d+(::\w+)?\s*,/gi, '');
    if (![own, ...sources].some((source) => OPAQUE.test(source))) continue;
    if (!(await writesNothing(query, statement))) return undefined;
    replayed.push(statement);
  }

  const rows = await query(STATE, [[...customNames(texts), 'session_authorization', 'role']]);
  const ofKind = (kind: string) => rows.filter((row) => row[0] === kind);
  const names = (kind: string) => ofKind(kind).map((row) => row[1] ?? '');
  const settings = new Map(
    ofKind('setting').map(([, name, value]) => [name?.toLowerCase() ?? '', value ?? null]),
  );
  if (settings.get('session_authorization') === initial.user) {
    settings.delete('session_authorization');
    if (settings.get('role') === initial.role) settings.delete('role');
  }
  return {
    settings: [...settings].sort(([a], [b]) => rank(a) - rank(b)),
    channels: names('channel'),
    cursors: names('cursor'),
    statements: names('statement'),
    locks: names('lock'),
    objects: names('object'),
    emptyTables: ofKind('object').flatMap((row) => row[2] ?? []),
    replayed,
  };
}

async function writesNothing(query: Query, { text, values, hints }: SetUpStatement): Promise<boolean> {
  if (!hints.single || hints.leavesTransaction !== undefined) return false;
  await query('begin read only');
  const rows = await query(text, values).catch(unlessLost);
  await query('rollback');
  return rows !== undefined;
}
