import type { SessionWord, Syntax } from './dialect.js';
import { lexiconOf, type Lexicon } from './lexicon.js';
import { Part } from './part.js';
import { scan, type TokenType } from './scan.js';
import type { Hints, SessionNeed, StatementKind } from './statement.js';
import * as vocabulary from './vocabulary.js';

/** Of a longer text only the start is read, unless it names a lock or an earlier result. */
const LONGEST_READ = 1_000_000;
const START_LENGTH = 4096;
const LONGEST_WORD = 64;
const MOST_VARIABLES = 16;
/** Stands for a string, a number, or a name too long to matter. */
const VALUE = "''";
const SESSION_ONLY = new Set<StatementKind>([
  'begin',
  'commit',
  'rollback',
  'savepoint',
  'local',
  'session',
  'listen',
]);

/** True if the statement does nothing that outlasts the session it runs in. */
export function onlyAffectsSession({ kind }: Hints): boolean {
  return SESSION_ONLY.has(kind);
}

/** Reads a text once, in constant memory. */
export function hintsOf(text: string, syntax: Syntax): Hints {
  const lexicon = lexiconOf(syntax);
  const reader = new HintReader(lexicon);
  const whole = text.length <= LONGEST_READ || lexicon.worthReading.test(text);
  const clear = scan(text, syntax, (type, start, end) => {
    if (type === 'word' && end - start <= LONGEST_WORD)
      reader.take(type, text.slice(start, end).toLowerCase());
    else if (type === 'name' && end - start <= LONGEST_WORD)
      reader.take(type, text.slice(start + 1, end - 1));
    else reader.take(type, type === 'symbol' ? text.slice(start, end) : VALUE);
    return !whole && end > START_LENGTH;
  });
  const isRead = clear && whole;
  return reader.finish(isRead, !isRead && text.includes(';'));
}

class HintReader {
  readonly #lexicon: Lexicon;
  #part = new Part();
  #parts = 0;
  #kind: StatementKind = 'other';
  #leavesTransaction: boolean | undefined;
  #selectsAfterInto = false;
  /** A routine's body has begun. Its statements do not run now, and where it ends is not followed. */
  #sawBody = false;
  #callsUnknown = false;
  #changesSession = false;
  #readsSession = false;
  /** The roles of the session words that were really put to use. */
  readonly #used = new Set<SessionWord>();
  readonly #variablesSet = new Set<string>();
  readonly #variablesRead = new Set<string>();
  /** The last three tokens, latest first, and the one before the dotted name that was read last. */
  #last = '';
  #secondLast = '';
  #thirdLast = '';
  #beforeName = '';
  #lastType: TokenType = 'symbol';
  /** The depth of the parentheses of a call that makes a setting, while it is open. */
  #settingDepth = -1;

  constructor(lexicon: Lexicon) {
    this.#lexicon = lexicon;
  }

  take(type: TokenType, token: string): void {
    this.#followUp(token);
    if (!this.#isInRoutine()) {
      if (type === 'word' && this.#startsStatement(token)) this.#endPart();
      if (type === 'symbol' && token === ';') return this.#endPart();
    }

    const part = this.#part;
    if (part.head.length > 0) part.bare &&= vocabulary.TRANSACTION_WORDS.has(token);
    if (part.head.length < 3) part.head.push(type === 'name' ? VALUE : token);
    if (type === 'symbol') this.#takeSymbol(token);
    else if (type === 'word') this.#takeWord(token);
    if (type !== 'string' && type !== 'number') this.#takeSessionWord(type, token);
    if (token !== '.' && this.#last !== '.') this.#beforeName = this.#last;
    this.#thirdLast = this.#secondLast;
    this.#secondLast = this.#last;
    this.#last = token;
    this.#lastType = type;
  }

  /** With `clear` false, part of the text was not read. With `mayGoOn`, that may hold further statements. */
  finish(clear: boolean, mayGoOn: boolean): Hints {
    this.#followUp(';');
    this.#endPart();
    if (mayGoOn) this.#parts++;
    return {
      kind: clear || (!mayGoOn && SESSION_ONLY.has(this.#kind)) ? this.#kind : 'other',
      single: clear && this.#parts === 1,
      callsUnknown: this.#callsUnknown || !clear,
      changesSession: this.#changesSession || !clear,
      readsSession: this.#readsSession || !clear,
      needsSession: this.#need(),
      leavesTransaction: this.#leavesTransaction,
      variablesSet: [...this.#variablesSet],
      variablesRead: [...this.#variablesRead].filter((name) => !this.#variablesSet.has(name)),
    };
  }

  #need(): SessionNeed | undefined {
    const used = this.#used;
    if (used.has('lock') && !used.has('unlock')) return 'lock';
    if (used.has('earlier-result') || (used.has('last-id') && !used.has('next-id'))) return 'earlier result';
    // In a script, the statements that follow are the ones that use it.
    if (this.#parts > 1 || this.#selectsAfterInto) return undefined;
    return used.has('setting') ? 'setting' : used.has('temporary') ? 'temporary table' : undefined;
  }

  /** Where semicolons are optional, the body of a routine or trigger runs to the end of the text. */
  #isInRoutine(): boolean {
    if (this.#lexicon.statementStarts === undefined) return false;
    return this.#defines() && /^(proc|trigger|function|or$)/.test(this.#part.head[1] ?? '');
  }

  #startsStatement(word: string): boolean {
    const starts = this.#lexicon.statementStarts;
    const part = this.#part;
    if (starts === undefined || part.head.length === 0 || part.depth > 0) return false;
    if (word === 'set') return !part.writes;
    const isQuery = word === 'select' || vocabulary.WRITE_COMMANDS.has(word);
    // Elsewhere a query may be part of the statement, as in INSERT ... SELECT and CREATE VIEW.
    const [command = '', second] = part.head;
    const endsBeforeQuery = command.startsWith('exec') || (command === 'create' && second === 'table');
    return isQuery ? endsBeforeQuery || SESSION_ONLY.has(part.kind) : starts.has(word);
  }

  #endPart(): void {
    const { head } = this.#part;
    const [command, second] = head;
    if (command === undefined) return;
    const setsLocalVariable =
      command === 'set' && /^@(?!@)/.test(second ?? '') && !this.#lexicon.syntax.sessionVariables;
    const kind = setsLocalVariable ? 'other' : this.#part.kind;
    if (kind === 'session' || kind === 'listen') this.#changesSession = true;
    // Where semicolons are optional, a bare BEGIN or END is part of a block. Elsewhere END closes a body.
    const isBlock =
      this.#lexicon.statementStarts === undefined
        ? this.#sawBody && command === 'end'
        : command === 'end' || head.length === 1;
    if (kind === 'begin' && !isBlock) this.#leavesTransaction = true;
    else if (command === 'commit' || kind === 'rollback' || (kind === 'commit' && !isBlock))
      this.#leavesTransaction = this.#last === 'chain';

    if (this.#parts++ === 0) this.#kind = kind;
    else if (!SESSION_ONLY.has(kind) || !SESSION_ONLY.has(this.#kind)) this.#kind = 'other';
    else if (kind === 'listen' || this.#kind === 'listen') this.#kind = 'listen';
    else this.#kind = this.#changesSession ? 'session' : 'other';
    this.#part = new Part();
    this.#last = this.#secondLast = '';
    this.#lastType = 'symbol';
  }

  #takeSymbol(symbol: string): void {
    const part = this.#part;
    if (symbol === '(') {
      part.depth++;
      const isName = this.#lastType === 'word' || this.#lastType === 'name';
      if (!isName || vocabulary.BEFORE_COLUMN_LIST.has(this.#beforeName)) return;
      const isPlainWord = this.#lastType === 'word' && this.#secondLast !== '.';
      this.#callsUnknown ||= !isPlainWord || !this.#lexicon.knownCalls.has(this.#last);
    } else if (symbol === ')' && --part.depth === this.#settingDepth) {
      this.#settingDepth = -1;
      if (this.#last !== 'true') this.#changes('setting');
    }
  }

  #takeWord(word: string): void {
    const part = this.#part;
    if (!word.startsWith('@')) part.inTargets = false;
    // Where semicolons are optional, this is the next statement.
    this.#selectsAfterInto ||=
      word === 'select' && part.reachesFurther && part.depth === 0 && !!this.#lexicon.statementStarts;
    if (vocabulary.WRITE_WORDS.has(word)) part.writes = true;
    else if (word === 'into' && part.kind === 'read') part.reachesFurther = part.inTargets = true;
    else if (word === 'begin') this.#sawBody ||= part.head[0] === 'create' && part.depth === 0;
    else if (word === 'value' && this.#last === 'next') this.#callsUnknown = true;
    else if (word === 'drop' && this.#last === 'commit') this.#used.delete('temporary');
  }

  #takeSessionWord(type: TokenType, token: string): void {
    const role = this.#lexicon.roles.get(token);
    const part = this.#part;
    const last = this.#last;
    if (role === undefined || (role === 'lock-command' && part.head.length > 1)) return;
    if (role === 'lock-command') this.#changes('lock');
    else if (role === 'change') this.#changesSession = true;
    else if (role === 'next-id' || role === 'unlock') this.#used.add(role);
    else if (role === 'global') part.reachesFurther ||= part.head[0] === 'set';
    else if (role === 'temporary') {
      // A mark such as `#` makes a temporary table wherever one is created.
      const creates = vocabulary.BEFORE_TEMPORARY.has(last) || (type === 'symbol' && last === 'table');
      if (
        creates &&
        (last === 'into' ? part.reachesFurther : part.head[0] === 'create' || part.reachesFurther)
      )
        this.#changes(role);
      else this.#changesSession ||= type === 'symbol';
    } else if (
      role !== 'last-id' &&
      role !== 'earlier-result' &&
      (part.head.length === 1 || part.head[0]?.startsWith('exec'))
    ) {
      // A procedure, which is called without parentheses. Inside a transaction, its lock belongs to that.
      this.#changes(this.#leavesTransaction ? 'change' : role);
    } else if (token.startsWith('@')) this.#reads(role);
  }

  /** What the last tokens meant shows only in the one that follows them. */
  #followUp(next: string): void {
    const { roles, syntax } = this.#lexicon;
    if (syntax.sessionVariables && this.#lastType === 'word' && /^@(?!@)/.test(this.#last))
      this.#noteVariable(this.#last, next);
    if (next === '(') {
      const role = roles.get(this.#last);
      if (role === 'lock') this.#changes(role);
      else if (role === 'last-id') this.#reads(role);
      else if (role === 'setting') this.#settingDepth = this.#part.depth;
    } else if (this.#last === '(' && roles.get(this.#secondLast) === 'earlier-result') {
      if (next !== ')') this.#changesSession = true;
      else if (this.#thirdLast !== 'function') this.#reads('earlier-result');
    }
  }

  #noteVariable(name: string, next: string): void {
    const { head, depth, inTargets } = this.#part;
    // The `@` of an account such as 'app'@'%'.
    if (name === '@' && this.#secondLast === VALUE) return;
    const isSet =
      next === ':=' || inTargets || head[0] === 'call' || (head[0] === 'set' && next === '=' && !depth);
    const names = isSet ? this.#variablesSet : this.#variablesRead;
    if (names.size < MOST_VARIABLES && !this.#sawBody) names.add(name.slice(1));
    this.#changesSession ||= isSet;
    this.#readsSession = true;
  }

  #changes(role: SessionWord): void {
    this.#changesSession = true;
    // The body of a routine or trigger does not run now.
    if (this.#sawBody || (role === 'temporary' ? this.#isInRoutine() : this.#defines())) return;
    this.#used.add(role);
  }

  #reads(role: SessionWord): void {
    this.#readsSession = true;
    const suppliedHere = this.#parts > 0 || (role === 'last-id' && this.#part.kind !== 'read');
    if (!suppliedHere && !this.#defines()) this.#used.add(role);
  }

  #defines(): boolean {
    const [command] = this.#part.head;
    return command === 'create' || command === 'alter' || command === 'grant' || command === 'revoke';
  }
}
