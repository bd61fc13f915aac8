import type { QueryRequest } from '@pool/core';
import { serialize } from 'pg-protocol';
import type { Session } from '../session.js';
import { Exchange, RAW_TEXT, Step } from './exchange.js';
import { nodesOf, suitsEveryValue, type PlanNode } from './generic-plan.js';
import type { Plan } from './plans.js';
import { freshName } from './statement-cache.js';

const SETTINGS = `select pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true),
  pg_catalog.set_config('statement_timeout', '100', true)`;

/** Planning has locked every table, view and index that the statement involves. */
const RELATIONS = `select c.oid::pg_catalog.regclass, c.relname, c.relkind,
    case when i.indisunique then i.indnkeyatts end, pg_catalog.has_table_privilege(c.oid, 'select')
  from pg_catalog.pg_class c left join pg_catalog.pg_index i on i.indexrelid = c.oid
  where c.oid = any (array(select relation from pg_catalog.pg_locks where pid = pg_catalog.pg_backend_pid()))
    and c.oid >= 16384
  order by c.oid`;
type Relation = [reference: string, name: string, kind: string, uniqueKeys: string | null, readable: string];

/** Whether all parameters are bool, int2, int4, int8 or uuid. Compared with any later column type, those agree or fail. */
const EXACT_PARAMETERS = `select parameter_types::pg_catalog.oid[] <@ '{16,20,21,23,2950}'
  from pg_catalog.pg_prepared_statements where name = $1`;

/** Asks the server, in one round trip and without running the statement, whether it can be prepared unnoticed. */
export function vet(session: Session, request: QueryRequest, done: (plan: Plan | undefined) => void): void {
  const { text, kind } = request.statement;
  const count = request.values?.length ?? 0;
  const name = freshName();
  const nulls = count === 0 ? '' : `(${new Array<string>(count).fill('null').join()})`;
  const settings = new Step(SETTINGS, undefined, RAW_TEXT);
  const explain = new Step(`explain (format json) execute ${name}${nulls}`, undefined, RAW_TEXT);
  const relations = new Step(RELATIONS, undefined, RAW_TEXT);
  const exact = new Step(EXACT_PARAMETERS, [name], RAW_TEXT);
  explain.preface = serialize.parse({ name, text });

  const judge = (): Plan | undefined => {
    const [{ Plan: root }] = JSON.parse(firstValue(explain)) as [{ Plan: PlanNode }];
    const involved = relations.rows as Relation[];
    const uniqueKeys = new Map(involved.map(([, index, , keys]) => [index, Number(keys)]));
    if (count > 0 && !suitsEveryValue(root, uniqueKeys, text)) return undefined;

    const needsSentinel = count > 0 && !(kind === 'read' && firstValue(exact) === 't');
    const tables = needsSentinel
      ? involved.filter(([, , relationKind]) => 'rpvmf'.includes(relationKind))
      : [];
    if (tables.some(([, , , , readable]) => readable !== 't')) return undefined;
    const from = tables.map(([reference], at) => `${reference} t${at}`).join(', ');
    const sentinel = from === '' ? undefined : `select * from ${from} where false`;
    const shape = nodesOf(root).map((node) => [node['Node Type'], node['Relation Name'], node['Index Name']]);
    return { sentinel, fingerprint: JSON.stringify([sentinel, shape]) };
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
