import type { OpaqueRelation } from '@pool/core';
import type { Session } from './session.js';
import { RAW_TEXT } from './wire/exchange.js';

/**
 * Relations whose triggers, rules, policies, defaults or checks call a volatile function of the user's,
 * `set_config` or a session lock, and then all that lead to those: views, parents and cascading keys.
 * Objects below 16384 are built in, and calls of built-in functions are not in pg_depend.
 */
const SURVEY = `with recursive
  part (catalog, id, relation, writes_only, tree) as (
    select tableoid, oid, ev_class, ev_type <> '1', ev_action::text from pg_catalog.pg_rewrite where oid >= 16384
    union all select tableoid, oid, polrelid, false, concat(polqual, polwithcheck) from pg_catalog.pg_policy
    union all select tableoid, oid, tgrelid, true, tgqual::text from pg_catalog.pg_trigger where not tgisinternal
    union all select tableoid, oid, adrelid, true, adbin::text from pg_catalog.pg_attrdef
    union all select tableoid, oid, conrelid, true, conbin::text from pg_catalog.pg_constraint where contype = 'c'),
  uses as (
    select relation, writes_only, refclassid, refobjid
    from part join pg_catalog.pg_depend on classid = catalog and objid = id),
  link (source, target, writes_only) as (
    select relation, refobjid, writes_only from uses
      where refclassid = 'pg_catalog.pg_class'::regclass and refobjid <> relation
    union select inhparent, inhrelid, true from pg_catalog.pg_inherits
    union select confrelid, conrelid, true from pg_catalog.pg_constraint
      where contype = 'f' and (confdeltype not in ('a', 'r') or confupdtype not in ('a', 'r'))),
  opaque (relation, writes_only) as (
    select relation, writes_only from part where tree ~ (
      select ':funcid (' || string_agg(oid::text, '|') || ') ' from pg_catalog.pg_proc where proname in
        ('set_config', 'pg_advisory_lock', 'pg_advisory_lock_shared', 'pg_try_advisory_lock', 'pg_try_advisory_lock_shared'))
    union select relation, writes_only from uses join pg_catalog.pg_proc p on p.oid = refobjid
      where refclassid = p.tableoid and probin is null and (provolatile = 'v' or prosrc ~* 'set_config|advisory_lock')
    union select source, link.writes_only or opaque.writes_only from link join opaque on target = relation)
select relname, bool_and(writes_only) from opaque join pg_catalog.pg_class c on c.oid = relation group by relname`;

export async function survey(session: Session): Promise<OpaqueRelation[]> {
  const { rows } = await session.announced((client) =>
    client.query<[string, string]>({ text: SURVEY, ...RAW_TEXT }),
  );
  return rows.map(([name, writesOnly]) => ({ name, writesOnly: writesOnly === 't' }));
}
