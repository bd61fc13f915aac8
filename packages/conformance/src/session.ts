import assert from 'node:assert/strict';
import type { Queryable } from '@pool/core';
import type { SessionState } from './harness.js';
import { codeOf, outcome } from './outcome.js';
import type { Rig } from './rig.js';

/** What a session shows of one kind of state, as a text to compare. */
export async function observe(session: Queryable, state: { readonly observe: string }): Promise<string> {
  const result = await outcome(session.query(state.observe));
  return result.ok ? JSON.stringify(result.value.rows) : `fails with ${String(codeOf(result.error))}`;
}

/** A plain setting. */
export function firstState(rig: Rig): SessionState {
  return rig.harness.sessionStates[0] ?? assert.fail('this check needs harness.sessionStates');
}
