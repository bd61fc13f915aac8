import type { ReplicationCapability, ServerPosition } from '@pool/core';
import type { PgConnection } from './connection.js';

/**
 * A position is `pg:<system identifier>:<timeline>:<LSN>`. A promoted server adds the LSN at which it left the
 * timeline before. LSNs of different timelines say nothing about each other.
 */
const POSITION = /^pg:(-?\d{1,20}):(\d{1,10}):(\d{1,20})(?::(\d{1,20}))?$/;

interface PgPosition extends ServerPosition {
  readonly isStandby: boolean;
  readonly timeline: number;
  readonly leftAt: string | undefined;
  /** Changes whenever a transaction that wrote has ended. */
  readonly snapshot: string | undefined;
}

/**
 * A primary gives its insert position, because with `synchronous_commit = off` a confirmed commit may not be
 * written yet. A standby's timeline is the highest that it is seen to follow: `received_tli` is exact but needs
 * `pg_read_all_stats`, and the control file is a restart point late. Statistics restart with crash recovery.
 */
const READ_POSITION = `select system_identifier, standby,
  standby or current_setting('default_transaction_read_only')::boolean,
  concat_ws(' ', system_identifier, current_setting('port'), extract(epoch from pg_postmaster_start_time()),
    case when current_setting('server_version_num')::int >= 150000
      then extract(epoch from pg_stat_get_bgwriter_stat_reset_time()) end),
  case when not standby then txid_current_snapshot() end,
  case when not standby then pg_current_wal_insert_lsn() - '0/0' end,
  pg_last_wal_replay_lsn() - '0/0',
  case when standby then greatest((select received_tli from pg_stat_wal_receiver),
      (pg_control_checkpoint()).timeline_id, (pg_control_recovery()).min_recovery_end_timeline)
    else ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int end,
  current_setting('wal_block_size'), pg_size_bytes(current_setting('wal_segment_size'))
from pg_control_system(), pg_is_in_recovery() as standby`.replace(/\s+/g, ' ');

const PAGE_HEADER_BYTES = 24n;
const SEGMENT_HEADER_BYTES = 40n;

/** At the start of a page the insert position lies past the header, where replay never stops. */
export function endOfLastRecord(insertAt: bigint, pageBytes: bigint, segmentBytes: bigint): bigint {
  if (insertAt % segmentBytes === SEGMENT_HEADER_BYTES) return insertAt - SEGMENT_HEADER_BYTES;
  return insertAt % pageBytes === PAGE_HEADER_BYTES ? insertAt - PAGE_HEADER_BYTES : insertAt;
}

async function read(connection: PgConnection, previous: ServerPosition | undefined): Promise<PgPosition> {
  const row = ((await connection.ask(READ_POSITION)) ?? []).map((value) => value ?? undefined);
  const [system = '', standby, refusesWrites, server = '', snapshot, insertAt = '0', replayedTo, ...rest] =
    row;
  const [seenTimeline, pageBytes = '', segmentBytes = ''] = rest;
  const before = previous?.server === server ? (previous as PgPosition) : undefined;
  const isStandby = standby === 't';
  const timeline = Math.max(Number(seenTimeline), before?.timeline ?? 0);
  const common = { server, readOnly: refusesWrites === 't', isStandby, timeline, snapshot };
  const history = `pg:${system}:${timeline}`;
  if (isStandby) {
    return { ...common, leftAt: undefined, written: undefined, applied: `${history}:${replayedTo ?? 0}` };
  }

  const end = `${history}:${endOfLastRecord(BigInt(insertAt), BigInt(pageBytes), BigInt(segmentBytes))}`;
  // Reads and open transactions add WAL that may stay unsent for seconds. No replica needs that.
  const written = before?.snapshot === snapshot ? before?.written : end;
  // Only a server that was seen on the timeline just before its own is sure to have branched off that one.
  const wasPromoted = before?.isStandby === true && before.timeline === timeline - 1;
  const leftAt = wasPromoted ? replayedTo : before?.leftAt;
  return { ...common, leftAt, written, applied: leftAt === undefined ? end : `${end}:${leftAt}` };
}

function includes(have: string, want: string): boolean {
  const [, system, timeline, reached = '', leftAt] = POSITION.exec(have) ?? [];
  const [, wantedSystem, wantedTimeline, wanted = ''] = POSITION.exec(want) ?? [];
  if (system === undefined || system !== wantedSystem) return false;
  if (timeline === wantedTimeline) return BigInt(reached) >= BigInt(wanted);
  if (leftAt === undefined || Number(wantedTimeline) !== Number(timeline) - 1) return false;
  return BigInt(leftAt) >= BigInt(wanted);
}

export const replication: ReplicationCapability<PgConnection> = {
  isReadOnly: async (connection) => (await connection.ask('show transaction_read_only'))?.[0] === 'on',
  positions: {
    read,
    includes,
    async isPromoted(connection) {
      const { isStandby, timeline } = await read(connection, undefined);
      return !isStandby && timeline > 1;
    },
  },
};
