import { PoolError, type Dialect } from '@pool/core';
import { standardDialect, words } from '@pool/core/adapter';

/** A batch sets these for its own length, so a statement that reads one must not be in it. */
const BATCH_VARIABLES = words('transaction_read_only tx_read_only max_execution_time max_statement_time');

export const dialect: Dialect = {
  ...standardDialect,
  syntax: {
    hashComments: true,
    doubleQuotedStrings: true,
    backtickIdentifiers: true,
    scopedSetTransaction: true,
    sessionFunctions: ['get_lock'],
    harmlessFunctions: words(`
      against columns div index interval key match mod partition regexp rlike xor
      adddate addtime any_value ascii bin bin_to_uuid bit_and bit_count bit_length bit_or bit_xor ceil
      char_length character_length connection_id conv convert_tz crc32 curdate current_date current_time
      current_user curtime database date date_add date_format date_sub datediff day dayname dayofmonth
      dayofweek dayofyear elt extract field find_in_set format from_base64 from_days from_unixtime
      group_concat hex hour if ifnull inet6_aton inet6_ntoa inet_aton inet_ntoa instr isnull json_array
      json_array_append json_arrayagg json_contains json_contains_path json_extract json_insert json_keys
      json_length json_merge_patch json_object json_objectagg json_overlaps json_quote json_remove
      json_replace json_search json_set json_table json_type json_unquote json_valid json_value last_day lcase
      length ln locate log10 log2 lpad makedate md5 microsecond mid minute month monthname now nth_value
      octet_length pi position pow quarter rand regexp_instr regexp_like regexp_replace regexp_substr repeat
      rpad schema sec_to_time second sha1 sha2 space std stddev str_to_date strcmp subdate substr
      substring_index subtime sysdate time_format time_to_sec timediff timestampadd timestampdiff to_base64
      to_days truncate ucase unhex unix_timestamp user utc_date utc_time utc_timestamp uuid uuid_to_bin value
      variance version week weekday year yearweek`),
    unbatchableFunctions: words('benchmark found_rows is_free_lock is_used_lock row_count sleep uuid_short'),
    unsafeWords: [
      ...words('nextval session_variables sql_calc_found_rows'),
      ...BATCH_VARIABLES.flatMap((name) => [name, `@@${name}`]),
    ],
  },
  quoteIdentifier: (name) => `\`${name.replaceAll('`', '``')}\``,
  begin({ isolation, readOnly }) {
    if (isolation === 'snapshot') {
      throw new PoolError('POOL_UNSUPPORTED', "MySQL has no 'snapshot' isolation. Use 'repeatable read'.");
    }
    const start = standardDialect.begin({ readOnly });
    return isolation === undefined ? start : [`set transaction isolation level ${isolation}`, ...start];
  },
};
