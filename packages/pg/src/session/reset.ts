import pg from 'pg';
import { Script, type Command } from '../wire/script.js';
import { LOCK_KEY, OBJECT_KEY, OWN_LOCKS, TEMPORARY_OBJECTS, type SetUp } from './set-up.js';
import { setConfigText, type SettingPairs } from './settings.js';

export const DISCARD_SEQUENCES = new Script('discard sequences');
export const CACHED_SEQUENCES = new Script('select from pg_catalog.pg_sequence where seqcache > 1 limit 1');
export const USERS_STATEMENTS = new Script(
  'select name from pg_catalog.pg_prepared_statement() where from_sql',
);

/** Who a new session is. */
export interface Login {
  readonly role: string | null | undefined;
  readonly isSuperuser: boolean;
}

/**
 * DISCARD ALL, less its harm: this keeps prepared statements and sequence caches, and runs inside a transaction.
 * Set-up comes back in the same transaction, so that no notification is missed.
 */
export class Reset {
  readonly script: Script;
  /** Apart from the rest, because it takes effect only at the commit. */
  readonly listening: Script;
  /** False if it may not share a transaction with the statement that follows. */
  readonly sharesTransaction: boolean;
  readonly setUp: SetUp;

  constructor(login: Login, setUp: SetUp) {
    const { settings, channels, cursors, locks, objects, replayed } = setUp;
    const commands: Command[] = ['reset all'];
    // Only a superuser can become another user, and coming back resets the role as well.
    if (login.isSuperuser || login.role !== 'none') commands.push('set session authorization default');
    if (!login.isSuperuser || login.role !== 'none') commands.push('reset role');
    if (cursors.length === 0) commands.push('close all');
    if (objects.length === 0) commands.push('discard temp');
    if (locks.length === 0) commands.push('select where pg_catalog.pg_advisory_unlock_all() is null');
    const keepsSome = cursors.length + objects.length + locks.length > 0;
    if (keepsSome) commands.push(allBut(setUp));
    if (replayed.length > 0) {
      const beforeRole = settings.filter(([name]) => name !== 'role' && name !== 'session_authorization');
      commands.push(...restore(beforeRole), 'set transaction read only');
      commands.push(...replayed.map(({ text, values }) => ({ text, values })));
    }
    this.script = new Script(...commands, ...restore(settings));
    this.listening = new Script('unlisten *', ...channels.map((name) => `listen ${escapeIdentifier(name)}`));
    this.sharesTransaction = !keepsSome && replayed.length === 0;
    this.setUp = setUp;
  }
}

const escapeIdentifier = (name: string) => pg.Client.prototype.escapeIdentifier(name);
const escapeLiteral = (text: string) => pg.Client.prototype.escapeLiteral(text);
const noneOf = (kept: readonly string[]) => `not in (${kept.map(escapeLiteral).join()})`;

function restore(settings: SettingPairs): Command[] {
  return settings.length === 0
    ? []
    : [{ text: setConfigText(settings.length, 'session'), values: settings.flat() }];
}

/** Removes, one by one, the borrower's things of those kinds that set-up has made too. */
function allBut({ cursors, locks, objects, emptyTables }: SetUp): string {
  const steps = [];
  if (cursors.length > 0) {
    steps.push(`for it in select name from pg_catalog.pg_cursors where is_holdable and name ${noneOf(cursors)} loop
      execute pg_catalog.format('close %I', it.name); end loop;`);
  }
  if (objects.length > 0) {
    steps.push(`loop
      select (pg_catalog.pg_identify_object(classid, objid, 0)).* into it
        from ${TEMPORARY_OBJECTS} and ${OBJECT_KEY} ${noneOf(objects)} order by objid desc limit 1;
      exit when not found;
      execute pg_catalog.format('drop %s %s cascade', pg_catalog.replace(it.type, 'composite ', ''), it.identity);
    end loop;`);
    steps.push(
      ...emptyTables.map(
        (table) => `if exists (select from ${table}) then truncate ${table} cascade; end if;`,
      ),
    );
  }
  if (locks.length > 0) {
    // A lock that was taken twice has to be released twice.
    steps.push(`loop
      select * into it from ${OWN_LOCKS} and ${LOCK_KEY} ${noneOf(locks)} limit 1;
      exit when not found;
      execute pg_catalog.format('select pg_catalog.pg_advisory_unlock%s(%s)',
        case it.mode when 'ShareLock' then '_shared' end,
        case it.objsubid when 1 then (it.classid::int8 << 32 | it.objid::int8)::text
          else pg_catalog.format('%L::int4, %L::int4', it.classid::int4, it.objid::int4) end);
    end loop;`);
  }
  const body = `declare it record; begin
    perform pg_catalog.set_config('client_min_messages', 'warning', true); ${steps.join(' ')} end`;
  return `do ${escapeLiteral(body)}`;
}
