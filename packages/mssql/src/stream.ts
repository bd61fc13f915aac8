import type { QueryRequest } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import type mssql from 'mssql';
import type { Connection } from './connection.js';
import { checkDecimals, prepare } from './query.js';
import type { Row } from './requests.js';

const CHUNK_ROWS = 256;

/** Rows of one result set. */
interface Chunk {
  readonly columns: mssql.IColumnMetadata;
  readonly rows: Row[];
}

export function streamQuery(connection: Connection, query: QueryRequest): AsyncIterable<readonly Row[]> {
  const request = Object.assign(connection.newRequest(), { stream: true });
  const { turn, send } = prepare(request, query);
  const chunks: Chunk[] = [];
  let columns: mssql.IColumnMetadata = {};
  let unread = 0;
  let failure: Error | undefined;
  let wake = ignore;

  request.on('recordset', (next: mssql.IColumnMetadata) => (columns = next));
  // As from `query`, the last of several errors is the one that is thrown.
  request.on('error', (error: Error) => (failure = error));
  request.on('row', (row: Row) => {
    if (failure !== undefined || turn.canceled) return;
    if (chunks.at(-1)?.columns !== columns) chunks.push({ columns, rows: [] });
    chunks.at(-1)?.rows.push(row);
    // The rows that have arrived together make one chunk.
    if (++unread === 1) setImmediate(() => wake());
    if (unread === CHUNK_ROWS) request.pause();
  });

  async function* read(): AsyncGenerator<readonly Row[]> {
    const reply = { ended: false };
    const ending = connection
      .inTurn(turn, () => {
        const sending = send();
        // tedious reads the answer to a cancel only while it is not paused.
        turn.stop = () => {
          request.resume();
          request.cancel();
        };
        return sending;
      })
      .catch((error: unknown) => (failure = error as Error))
      .then(() => {
        reply.ended = true;
        wake();
      });
    try {
      while (!reply.ended || unread > 0) {
        if (unread === 0) await new Promise<void>((resolve) => (wake = resolve));
        const ready = chunks.splice(0);
        unread = 0;
        if (!reply.ended && !connection.isClosed) request.resume();
        for (const chunk of ready) {
          checkDecimals(chunk.rows, chunk.columns);
          yield chunk.rows;
        }
      }
      if (failure !== undefined) throw failure;
    } finally {
      if (!reply.ended) turn.cancel();
      await ending;
    }
  }
  return read();
}
