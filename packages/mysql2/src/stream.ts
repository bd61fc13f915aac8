import type { QueryRequest } from '@pool/core';
import { ignore } from '@pool/core/adapter';
import type { MysqlConnection } from './connection.js';
import { connectionLost } from './errors.js';
import { bind, callFor } from './query.js';

const CHUNK_ROWS = 256;

/** Stops reading from the socket while a chunk waits for its reader. */
export async function* stream(connection: MysqlConnection, request: QueryRequest): AsyncGenerator<unknown[]> {
  const { wire, queue } = connection.parts;
  const call = callFor(wire, request, bind(request), undefined);
  if (call === undefined) throw connectionLost();
  const state = {
    rows: [] as unknown[],
    hasRows: false,
    isWanted: true,
    isOver: false,
    error: undefined as Error | undefined,
  };
  let wake: () => void = ignore;
  const change = () => new Promise<void>((resolve) => (wake = resolve));

  call.command
    .on('fields', (fields) => (state.hasRows = fields !== undefined))
    .on('result', (row) => {
      if (!state.hasRows || !state.isWanted) return;
      if (state.rows.push(row) >= CHUNK_ROWS) wire.pause();
      wake();
    })
    .on('error', (error: Error) => {
      connection.noteFailure(error);
      state.error ??= error;
    })
    .on('end', () => {
      state.isOver = true;
      wake();
    });
  queue.add(call);
  try {
    while (state.rows.length > 0 || !state.isOver) {
      if (state.rows.length > 0) yield state.rows.splice(0);
      else if (wire.isPaused && connection.status() !== 'dead') wire.resume();
      else await change();
    }
    if (state.error !== undefined) throw state.error;
  } finally {
    // The protocol has no way to leave a result, so the rest is dropped until it ends or the pool cancels it.
    state.isWanted = false;
    if (wire.isPaused) wire.resume();
    while (!state.isOver) await change();
  }
}
