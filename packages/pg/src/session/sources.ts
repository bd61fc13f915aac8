import type { TextRow } from '../wire/rows.js';

export type Query = (text: string, values?: readonly unknown[]) => Promise<TextRow[]>;

/** Code that makes up a setting's name as it runs. */
export const OPAQUE = /set_config\s*\((?!\s*'[^']*'(::\w+)?\s*,)|\bexecute\b[^;]{0,200}['$]\s*set\s/i;

/** The user's functions with these names, and what the tables and views with these names run when read or written. */
const SOURCES = `with named as (
    select oid, relkind from pg_catalog.pg_class where relname = any ($1::pg_catalog.name[]) and oid >= 16384)
  select pg_catalog.pg_get_functiondef(oid) from pg_catalog.pg_proc
    where proname = any ($1::pg_catalog.name[]) and oid >= 16384 and prokind in ('f', 'p')
      and prorettype <> 'pg_catalog.trigger'::pg_catalog.regtype
  union all select pg_catalog.pg_get_viewdef(oid) from named where relkind = 'v'
  union all select pg_catalog.concat_ws(' ', pg_catalog.pg_get_expr(polqual, polrelid),
      pg_catalog.pg_get_expr(polwithcheck, polrelid)) from pg_catalog.pg_policy join named on named.oid = polrelid`;
/** A foreign key that cascades writes to another table. */
const SOURCES_OF_WRITES = `${SOURCES}
  union all select case when tgfoid >= 16384 then pg_catalog.pg_get_functiondef(tgfoid)
      when tgfoid::pg_catalog.regproc::text ~ '^"RI_FKey_(cascade|set)' then tgconstrrelid::pg_catalog.regclass::text end
    from pg_catalog.pg_trigger join named on named.oid = tgrelid
  union all select pg_catalog.pg_get_expr(adbin, adrelid) from pg_catalog.pg_attrdef join named on named.oid = adrelid`;
const DEEPEST_CALL = 12;

/** The code that these names may lead to, directly or not. */
export async function sourcesOf(query: Query, start: readonly string[], writes: boolean): Promise<string[]> {
  const sources: string[] = [];
  const seen = new Set<string>();
  for (let names = start, depth = 0; names.length > 0 && depth < DEEPEST_CALL; depth++) {
    for (const name of names) seen.add(name);
    writes ||= ['insert', 'update', 'delete', 'merge', 'copy'].some((word) => seen.has(word));
    const found = (await query(writes ? SOURCES_OF_WRITES : SOURCES, [names])).map(
      ([source]) => source ?? '',
    );
    sources.push(...found);
    names = namesIn(found).filter((name) => !seen.has(name));
  }
  return sources;
}

/** A function's body is a string, so strings are searched too. */
export function namesIn(texts: readonly string[]): string[] {
  const words = texts.flatMap((text) => [...text.matchAll(/"([^"]{1,63})"|[\p{L}_][\p{L}\d_]*/gu)]);
  return [...new Set(words.map(([word, quoted]) => quoted ?? word.toLowerCase()))];
}

/** Every word that could be the name of a custom setting. PostgreSQL does not list those. */
export function customNames(texts: readonly string[]): Set<string> {
  const names = new Set<string>();
  for (const text of texts) {
    for (const [word] of text.replaceAll('"', '').matchAll(/[\p{L}_][\p{L}\d_$.]*/gu))
      if (word.includes('.')) names.add(word.toLowerCase());
  }
  return names;
}
