import type { QueryRequest } from '@pool/core';
import { serialize } from 'pg-protocol';
import type { Session } from '../session.js';
import { Exchange, RAW_TEXT, Step } from './exchange.js';
import { suitsEveryValue, type PlanNode } from './generic-plan.js';
import type { Plan } from './plans.js';
import { freshName } from './statement-cache.js';

const SETTINGS = `select pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true),
  pg_catalog.set_config('statement_timeout', '100', true)`;

/** Planning has locked every table, view and index that the statement involves. */
const RELATIONS = `select c.oid::pg_catalog.regclass as reference, c.relname as name, c.relkind as kind,
    case when i.indisunique then i.indnkeyatts end as keys,
    pg_catalog.has_table_privilege(c.oid, 'select') as readable,
    pg_catalog.pg_table_is_visible(c.oid) and n.nspname <> pg_catalog.current_schema() as shadowable,
    exists (select from pg_catalog.pg_attribute a join pg_catalog.pg_type t on t.oid = a.atttypid
      where a.attrelid = c.oid and t.typtype = 'e') as enums
  from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
    left join pg_catalog.pg_index i on i.indexrelid = c.oid
  where c.oid = any (array(select relation from pg_catalog.pg_locks where pid = pg_catalog.pg_backend_pid()))
    and c.oid >= 16384`;
type Flag = 't' | 'f';
interface Relation {
  reference: string;
  name: string;
  kind: string;
  keys: string | null;
  readable: Flag;
  shadowable: Flag;
  enums: Flag;
}

/** Whether all parameters are bool, int2, int4, int8 or uuid. Compared with any later column type, those agree or fail. */
const EXACT_PARAMETERS = `select parameter_types::pg_catalog.oid[] <@ '{16,20,21,23,2950}'
  from pg_catalog.pg_prepared_statements where name = $1`;

/** Asks the server, in one round trip and without running the statement, whether it can be prepared unnoticed. */
export function vet(session: Session, request: QueryRequest, done: (plan: Plan | undefined) => void): void {
  const { text, harmless } = request.statement;
  const count = request.values?.length ?? 0;
  const name = freshName();
  const nulls = count === 0 ? '' : `(${new Array<string>(count).fill('null').join()})`;
  const settings = new Step(SETTINGS, undefined, RAW_TEXT);
  const explain = new Step(`explain (format json) execute ${name}${nulls}`, undefined, RAW_TEXT);
  const relations = new Step(RELATIONS, undefined, { types: RAW_TEXT.types });
  const exact = new Step(EXACT_PARAMETERS, [name], RAW_TEXT);
  explain.preface = serialize.parse({ name, text });

  const judge = (): Plan | undefined => {
    const [{ Plan: root }] = JSON.parse(firstValue(explain)) as [{ Plan: PlanNode }];
    const involved = relations.rows as Relation[];
    const uniqueKeys = new Map(involved.map((index) => [index.name, Number(index.keys)]));
    if (count > 0 && !suitsEveryValue(root, uniqueKeys, text)) return undefined;

    // The server replans for none of these: a new table earlier on the search path, a renamed enum label.
    const tables = involved.filter((relation) => 'rpvmf'.includes(relation.kind));
    if (tables.some((table) => table.shadowable === 't' || (table.enums === 't' && text.includes("'"))))
      return undefined;
    const isExact = firstValue(exact) === 't';
    // No sentinel would notice that an unknown function has other argument types.
    if (!harmless && !isExact) return undefined;
    if (count === 0 || tables.length === 0 || (isExact && !/\b(insert|update|merge)\b/i.test(text)))
      return { text, sentinel: undefined };
    if (tables.some((table) => table.readable !== 't')) return undefined;
    return {
      text,
      sentinel: `select * from ${tables.map((table, at) => `${table.reference} t${at}`).join(', ')} where false`,
    };
  };

  const exchange = new Exchange(session, [settings, explain, relations, exact], (error) => {
    session.cache?.toClose.push(name);
    try {
      done(error ? undefined : judge());
    } catch {
      // A server that only speaks PostgreSQL's protocol may explain in another form.
      done(undefined);
    }
  });
  session.client.query(exchange);
}

function firstValue(step: Step): string {
  return (step.rows as [string][])[0]?.[0] ?? '';
}
