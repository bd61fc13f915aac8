import type { Statement } from '@pool/core';
import { isPlainRead, scan } from '@pool/core/adapter';
import { dialect } from './dialect.js';

/** The words of a call of sp_set_session_context whose arguments are literals. */
const CONTEXT_CALL = /^(exec(ute)?|sys|sp_set_session_context|@?(key|value|read_only)|n|null)$/i;

/** What `onConnect` did, kept so that a reset can do it again in its own round trip. */
export class SetUp {
  /** False once it has run something that must not run twice, or that a batch cannot hold. */
  replayable = true;
  /** Whether it ran anything that could have set session context. */
  maySetContext = false;
  text = '';

  /** `lasts` is false for a statement that failed, or that ran in a scope which ended with it. */
  record(statement: Statement, lasts: boolean): void {
    if (isPlainRead(statement)) return;
    const { text, kind } = statement;
    const onlySets = kind === 'session' || kind === 'local';
    this.maySetContext ||= !onlySets || /context/i.test(text);
    // SET SHOWPLAN has to be alone in its batch.
    this.replayable &&= lasts && (onlySets || isContextCall(text)) && !/showplan/i.test(text);
    // The line break ends any comment.
    if (this.replayable) this.text += `${text}\n;`;
  }
}

function isContextCall(text: string): boolean {
  let matches = /^\s*exec(ute)?\s+(sys\.)?sp_set_session_context\b/i.test(text);
  scan(text, dialect.syntax, (type, start, end) => {
    if (type === 'word' || type === 'name') matches &&= CONTEXT_CALL.test(text.slice(start, end));
    return !matches;
  });
  return matches;
}
