import { serialize } from 'pg-protocol';
import { functionNames } from '../dialect.js';
import { utils } from '../internals.js';
import type { Exchange } from '../wire/exchange.js';
import type { TextRow } from '../wire/rows.js';
import { freshName, Script } from '../wire/script.js';
import { findsOneRow, nodesOf, suitsEveryValue, type PlanNode } from './generic-plan.js';

/** Leave to prepare a statement. A new object makes every connection prepare it afresh. */
export interface Plan {
  readonly text: string;
  /**
   * PostgreSQL fixes a statement's parameter types when it is prepared, and keeps them after DDL: a date
   * column that became a timestamp would silently lose its time. This query over the same tables is
   * prepared with it, and fails as soon as any of their columns has changed.
   */
  readonly sentinel: string | undefined;
  /** The columns, as `table.column` numbers, if the values are compared with those of one key and no other. */
  readonly keys: readonly string[] | undefined;
}

const SETTINGS = new Script(`select pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true),
  pg_catalog.set_config('lock_timeout', '100', true)`);

/**
 * Planning has locked every table, view and index that the statement involves. The server does not plan again
 * when a new table hides one of them, an enum's label is renamed, or a function that it has folded into the
 * plan would now give another value.
 */
const RELATIONS = new Script(`select c.oid::pg_catalog.regclass, c.relname, c.relkind,
    case when i.indisunique then i.indnkeyatts end, i.indrelid, i.indkey,
    c.relpersistence = 't' or pg_catalog.pg_table_is_visible(c.oid) and n.nspname <> pg_catalog.current_schema()
      or exists (select from (
          select 'pg_catalog.pg_rewrite'::pg_catalog.regclass, oid from pg_catalog.pg_rewrite where ev_class = c.oid
          union all select 'pg_catalog.pg_policy'::pg_catalog.regclass, oid from pg_catalog.pg_policy where polrelid = c.oid
          union all select 'pg_catalog.pg_attrdef'::pg_catalog.regclass, oid from pg_catalog.pg_attrdef where adrelid = c.oid
        ) part (class, id),
        lateral (select refobjid from pg_catalog.pg_depend where classid = part.class and objid = part.id
          and refclassid = 'pg_catalog.pg_proc'::pg_catalog.regclass offset 0) used
        where (select prolang = 14 or prolang > 14 and provolatile = 'i' from pg_catalog.pg_proc where oid = used.refobjid)),
    exists (select from pg_catalog.pg_attribute a where a.attrelid = c.oid
      and (select typtype = 'e' from pg_catalog.pg_type where oid = a.atttypid))
  from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
    left join pg_catalog.pg_index i on i.indexrelid = c.oid
  where c.oid = any (array(select relation from pg_catalog.pg_locks where pid = pg_catalog.pg_backend_pid()))
    and c.oid >= 16384`);

/** A user's function may have the name of a built-in one. Languages 12 and 13 are compiled code. */
const NAMESAKES = new Script(`select from pg_catalog.pg_proc
  where proname = any ($1::pg_catalog.name[]) and oid >= 16384 and prolang > 13`);

/** These literals stand for the moment at which the text is parsed. */
const MOMENTS = /['$][\s{[(,"]*(now|today|tomorrow|yesterday)\b/i;

/**
 * Asks the server, without running the statement, whether it can be prepared unnoticed. It fills `exchange`,
 * and gives the function that reads the verdict once that has succeeded.
 */
export function vet(
  exchange: Exchange,
  text: string,
  valueCount: number,
  toClose: string[],
): () => Plan | undefined {
  const name = freshName();
  const nulls = valueCount === 0 ? '' : `(${new Array<string>(valueCount).fill('null').join()})`;
  exchange.add(SETTINGS).messages.push(serialize.parse({ name, text }));
  const explained = exchange.addOnce(new Script(`explain (format json) execute ${name}${nulls}`)).collect();
  const relations = exchange.add(RELATIONS).collect();
  const namesakes = exchange.add(NAMESAKES, [utils.prepareValue(functionNames(text)) as string]).collect();
  toClose.push(name);

  return () => {
    if (namesakes.length > 0 || MOMENTS.test(text)) return undefined;
    try {
      const [{ Plan: root }] = JSON.parse(explained[0]?.[0] ?? '') as [{ Plan: PlanNode }];
      return judge(text, valueCount, root, relations);
    } catch {
      // A server that only speaks PostgreSQL's protocol may explain in another form.
      return undefined;
    }
  };
}

function judge(text: string, valueCount: number, root: PlanNode, rows: TextRow[]): Plan | undefined {
  const relations = rows.map(([reference, name, kind, keyCount, table, columns, mayGoStale, hasEnums]) => ({
    reference,
    name: name ?? '',
    isTable: 'rpvmf'.includes(kind ?? ''),
    keys: (columns?.split(' ') ?? []).slice(0, Number(keyCount)).map((column) => `${table}.${column}`),
    mayGoStale: mayGoStale === 't' || (hasEnums === 't' && /'|\$\w*\$/.test(text)),
  }));
  const uniqueKeys = new Map(relations.map(({ name, keys }) => [name, keys.length]));
  const tables = relations.filter((relation) => relation.isTable);
  if (!suitsEveryValue(root, uniqueKeys) || tables.some((table) => table.mayGoStale)) return undefined;
  if (valueCount === 0 || tables.length === 0) return { text, sentinel: undefined, keys: undefined };

  const sentinel = `select * from ${tables.map((table, at) => `${table.reference} t${at}`).join(', ')}`;
  const [scan, ...others] = nodesOf(root).filter((node) => node['Node Type'] !== 'Limit');
  const isLookUp =
    scan && others.length === 0 && tables.length === 1 && !scan.Filter && findsOneRow(scan, uniqueKeys);
  const keys = isLookUp ? relations.find(({ name }) => name === scan['Index Name'])?.keys : undefined;
  // Values for a LIMIT have a fixed type. Any other that is not for the key may meet another column.
  const placeholders = text.replaceAll(/\b(limit|offset)\s+\$\d+/gi, '').match(/\$\d+/g)?.length;
  return {
    text,
    sentinel,
    keys: placeholders === scan?.['Index Cond']?.match(/\$\d+/g)?.length ? keys : undefined,
  };
}
