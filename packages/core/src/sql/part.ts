import type { StatementKind } from './statement.js';
import * as vocabulary from './vocabulary.js';

/** What is known of one statement of a text, as its tokens are read. */
export class Part {
  /** Its first three tokens. */
  readonly head: string[] = [];
  /** Nothing but the words of transaction control has followed its first. */
  bare = true;
  writes = false;
  /** It does more than its first word says, as SELECT INTO and SET GLOBAL do. */
  reachesFurther = false;
  /** It is at the targets of an INTO. */
  inTargets = false;
  depth = 0;

  get kind(): StatementKind {
    const [command = '', second = '', third] = this.head;
    if (this.reachesFurther) return 'other';
    if (vocabulary.WRITE_COMMANDS.has(command)) return 'write';
    if (vocabulary.QUERY_COMMANDS.has(command)) return this.writes ? 'write' : 'read';
    switch (command) {
      case 'begin':
        return this.bare || second.startsWith('tran') ? 'begin' : 'other';
      case 'start':
        return second === 'transaction' ? 'begin' : 'other';
      case 'commit':
      case 'end':
        return this.bare ? 'commit' : 'other';
      case 'rollback':
      case 'abort':
        if (this.bare) return 'rollback';
        return second === 'and' || third === 'and' || second === 'prepared' ? 'other' : 'savepoint';
      case 'savepoint':
      case 'release':
      case 'save':
        return 'savepoint';
      case 'set':
        return vocabulary.LOCAL_SET_WORDS.has(second) ? 'local' : second === 'default' ? 'other' : 'session';
      case 'use':
        return 'session';
      default:
        return command === 'listen' ? 'listen' : 'other';
    }
  }
}
