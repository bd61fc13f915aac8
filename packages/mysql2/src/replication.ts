import type { ReplicationCapability, ServerPosition } from '@pool/core';
import type { MysqlConnection } from './connection.js';
import { includes, mariadbPositions, mysqlPosition } from './gtids.js';

// Aurora marks a reader by the second.
const READ_ONLY = '@@global.read_only, @@global.innodb_read_only';

function isOn(flag: string | null | undefined): boolean {
  return flag !== '0' && flag !== 'OFF';
}

// The limit overrides a session's sql_select_limit.
async function select(connection: MysqlConnection, columns: string): Promise<string[]> {
  const [row = []] = await connection.run(`select ${columns} limit 1`);
  return row.map((value) => value ?? '');
}

async function readMysql(connection: MysqlConnection): Promise<ServerPosition> {
  const [server = '', mode, executed = '', ...flags] = await select(
    connection,
    `@@global.server_uuid, @@global.gtid_mode, @@global.gtid_executed, ${READ_ONLY}`,
  );
  const position = mode === 'ON' ? mysqlPosition(executed) : undefined;
  return { server, readOnly: flags.some(isOn), written: position, applied: position };
}

async function readMariadb(connection: MysqlConnection): Promise<ServerPosition> {
  const [id = '', host, port, logs, logged = '', replayed = '', ...flags] = await select(
    connection,
    '@@global.server_id, @@global.hostname, @@global.port, @@global.log_bin, ' +
      `@@global.gtid_binlog_state, @@global.gtid_slave_pos, ${READ_ONLY}`,
  );
  const { written, applied } = mariadbPositions(id, logged, replayed);
  const server = [id, host, port].join(' ');
  return { server, readOnly: flags.some(isOn), written: isOn(logs) ? written : undefined, applied };
}

export const replication: ReplicationCapability<MysqlConnection> = {
  isReadOnly: async (connection) => (await select(connection, READ_ONLY)).some(isOn),
  positions: {
    read: (connection) => (connection.isMariaDB ? readMariadb(connection) : readMysql(connection)),
    includes,
    async isPromoted(connection) {
      const sources = await connection.run(
        connection.isMariaDB ? 'show all slaves status' : 'show replica status',
      );
      return sources.length === 0;
    },
  },
};
