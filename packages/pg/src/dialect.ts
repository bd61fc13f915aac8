import { PoolError, type Dialect, type SessionWord } from '@pool/core';
import { scan, standardDialect, words } from '@pool/core/adapter';
import { MOST_VALUES } from './wire/values.js';

const meaning = (word: SessionWord, names: string) => words(names).map((name) => [name, word] as const);

export const dialect: Dialect = {
  ...standardDialect,
  maxValues: MOST_VALUES,
  placeholder: (position) => `$${position}`,
  begin(mode) {
    if (mode.isolation === 'snapshot') {
      throw new PoolError('POOL_UNSUPPORTED', "PostgreSQL calls snapshot isolation 'repeatable read'.");
    }
    return standardDialect.begin(mode);
  },
  syntax: {
    dollarQuotes: true,
    knownFunctions: words(`
      age array_agg array_append array_length array_position array_remove array_to_json array_to_string
      bool_and bool_or btrim cardinality ceil char_length clock_timestamp current_database current_schema
      current_setting date date_bin date_part date_trunc decode encode every extract format gen_random_uuid
      generate_series ilike initcap json_agg json_array_elements json_build_array json_build_object
      json_object_agg jsonb_agg jsonb_array_elements jsonb_array_elements_text jsonb_array_length
      jsonb_build_array jsonb_build_object jsonb_each jsonb_object_agg jsonb_set jsonb_strip_nulls
      jsonb_typeof length lpad make_interval materialized md5 mod now octet_length percentile_cont
      percentile_disc pg_backend_pid pg_is_in_recovery pg_typeof plainto_tsquery position random
      regexp_match regexp_replace repeat row_to_json rpad set_config split_part starts_with stddev string_agg
      string_to_array strpos substr timezone to_char to_date to_json to_jsonb to_timestamp to_tsquery
      to_tsvector trunc ts_rank unnest version websearch_to_tsquery`),
    sessionWords: Object.fromEntries([
      ...meaning('lock', 'pg_advisory_lock pg_advisory_lock_shared'),
      ...meaning('lock', 'pg_try_advisory_lock pg_try_advisory_lock_shared'),
      ...meaning('unlock', 'pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all'),
      ...meaning('setting', 'set_config'),
      ...meaning('temporary', 'temp temporary pg_temp'),
      ...meaning('last-id', 'lastval currval'),
      ...meaning('next-id', 'nextval setval'),
    ]),
  },
};

/** The names that a text appears to call, as the catalogue spells them. */
export function functionNames(text: string): string[] {
  const names = new Set<string>();
  let name: string | undefined;
  scan(text, dialect.syntax, (type, start, end) => {
    if (name !== undefined && text[start] === '(') names.add(name);
    if (type === 'word') name = text.slice(start, end).toLowerCase();
    else name = type === 'name' ? text.slice(start + 1, end - 1) : undefined;
    return false;
  });
  return [...names];
}
