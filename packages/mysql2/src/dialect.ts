import { PoolError, type Dialect } from '@pool/core';
import { standardDialect, words } from '@pool/core/adapter';

export const dialect: Dialect = {
  ...standardDialect,
  maxValues: 65_535,
  noOperation: 'do 0',
  syntax: {
    hashComments: true,
    doubleQuotedStrings: true,
    backtickIdentifiers: true,
    backslashEscapes: true,
    sessionVariables: true,
    knownFunctions: words(`
      against columns div index interval key match mod partition regexp rlike xor
      adddate addtime any_value ascii bin bin_to_uuid bit_and bit_count bit_length bit_or bit_xor ceil
      char_length character_length conv convert_tz crc32 curdate current_date current_time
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
    sessionWords: {
      lock: 'lock-command',
      unlock: 'unlock',
      get_lock: 'lock',
      release_lock: 'unlock',
      release_all_locks: 'unlock',
      temporary: 'temporary',
      found_rows: 'earlier-result',
      row_count: 'earlier-result',
      last_insert_id: 'earlier-result',
      '@@identity': 'last-id',
      '@@last_insert_id': 'last-id',
      '@@warning_count': 'earlier-result',
      '@@error_count': 'earlier-result',
      lastval: 'last-id',
      nextval: 'next-id',
      global: 'global',
      persist: 'global',
      persist_only: 'global',
      password: 'global',
      statement: 'global',
      '@@global': 'global',
      '@@persist': 'global',
      '@@persist_only': 'global',
      sql_calc_found_rows: 'change',
      prepare: 'change',
    },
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
