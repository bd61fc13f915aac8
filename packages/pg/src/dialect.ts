import { PoolError, type Dialect } from '@pool/core';
import { standardDialect, words } from '@pool/core/adapter';

export const dialect: Dialect = {
  ...standardDialect,
  placeholder: (position) => `$${position}`,
  begin(mode) {
    if (mode.isolation === 'snapshot') {
      throw new PoolError('POOL_UNSUPPORTED', "PostgreSQL calls snapshot isolation 'repeatable read'.");
    }
    return standardDialect.begin(mode);
  },
  syntax: {
    dollarQuotes: true,
    scopedSetTransaction: true,
    sessionFunctions: words('set_config pg_advisory_lock pg_try_advisory_lock'),
    // Updating this view is a SET.
    unsafeNames: ['pg_settings'],
    harmlessFunctions: words(`
      age array_agg array_append array_length array_position array_remove array_to_json array_to_string
      bool_and bool_or btrim cardinality ceil char_length clock_timestamp current_database current_schema
      date date_bin date_part date_trunc decode encode every extract format gen_random_uuid generate_series
      ilike initcap json_agg json_array_elements json_build_array json_build_object json_object_agg
      jsonb_agg jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array
      jsonb_build_object jsonb_each jsonb_object_agg jsonb_set jsonb_strip_nulls jsonb_typeof length lpad
      make_interval materialized md5 mod now octet_length percentile_cont percentile_disc pg_backend_pid
      pg_is_in_recovery pg_sleep pg_typeof plainto_tsquery position random regexp_match regexp_replace repeat
      row_to_json rpad split_part starts_with stddev string_agg string_to_array strpos substr timezone to_char
      to_date to_json to_jsonb to_timestamp to_tsquery to_tsvector trunc ts_rank unnest version
      websearch_to_tsquery`),
    unbatchableFunctions: words(`
      current_setting pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_current_xact_id pg_notify
      pg_try_advisory_xact_lock txid_current`),
  },
};
