import { SqlError } from './errors.js';
import { INT, compare, convert, sortKey, toText, type Column, type Typed, type Value } from './values.js';

/** A session, as a table sees it. */
export interface Writer {
  readonly id: number;
  readonly log: { undo: () => unknown; commit?: () => unknown }[];
  identity: bigint | null;
  scopeIdentity: bigint | null;
}

/** Thrown on meeting another session's lock. The statement is undone, waits, and starts again. */
export class Blocked extends Error {
  constructor(readonly holder: Writer) {
    super(`Blocked by session ${holder.id}`);
  }
}

export interface TableColumn extends Column {
  nullable: boolean;
  identity?: boolean;
}
export type LockedRows = 'wait' | 'skip' | 'read';

interface Slot {
  row: Value[];
  deleted?: boolean;
  /** Holds the row's exclusive lock until its transaction ends. */
  writer?: Writer;
}

export class Table {
  private readonly slots = new Map<string, Slot>();
  private readonly keys = new WeakMap<Value[], string>();
  private nextRowId = 0;
  private lastIdentity = 0n;

  constructor(
    readonly id: number,
    readonly name: string,
    readonly columns: TableColumn[],
    readonly primaryKey: number[],
  ) {}

  /** A seek on the key meets only the locks of matching rows; a scan meets them all. */
  read(session: Writer, matches: (row: Value[]) => boolean, isSeek: boolean, locked: LockedRows): Value[][] {
    const rows = [];
    for (const { row, deleted, writer } of this.slots.values()) {
      if (writer && writer !== session && locked !== 'read') {
        if (locked === 'wait' && (!isSeek || matches(row))) throw new Blocked(writer);
      } else if (!deleted && matches(row)) rows.push(row);
    }
    return rows.sort((a, b) =>
      this.primaryKey.reduce((order, at) => order || compare(a[at] ?? null, b[at] ?? null), 0),
    );
  }

  insert(session: Writer, cells: (Typed | undefined)[]): void {
    const row = this.columns.map(({ name, type, nullable, identity }, at) => {
      if (identity && !cells[at]) {
        session.identity = session.scopeIdentity = ++this.lastIdentity;
        return convert(this.lastIdentity, INT, type);
      }
      const { value = null, type: from = type } = cells[at] ?? {};
      if (value === null && !nullable) {
        throw new SqlError(515, `Cannot insert the value NULL into column '${name}', table '${this.name}'.`);
      }
      if (
        (typeof value === 'string' || Buffer.isBuffer(value)) &&
        type.name === from.name &&
        value.length > type.size
      ) {
        throw new SqlError(
          2628,
          `String or binary data would be truncated in table '${this.name}', column '${name}'.`,
        );
      }
      return convert(value, from, type);
    });
    const keyParts = this.primaryKey.map((at) => String(sortKey(row[at] ?? null)));
    const key = JSON.stringify(keyParts.length > 0 ? keyParts : this.nextRowId++);
    const taken = this.slots.get(key);
    if (taken?.writer && taken.writer !== session) throw new Blocked(taken.writer);
    if (taken && !taken.deleted) {
      const shown = this.columns.flatMap(({ type }, at) =>
        this.primaryKey.includes(at) ? toText({ type, value: row[at] ?? null }) : [],
      );
      const message = `Violation of PRIMARY KEY constraint 'PK_${this.name}'. Cannot insert duplicate key in object 'dbo.${this.name}'. The duplicate key value is (${shown.join(', ')}).`;
      throw new SqlError(2627, message, 'statement', 14);
    }
    this.keys.set(row, key);
    this.write(session, key, row, false);
  }

  delete(session: Writer, row: Value[]): void {
    this.write(session, this.keys.get(row) ?? '', row, true);
  }

  private write(session: Writer, key: string, row: Value[], deleted: boolean): void {
    const put = (slot?: Slot) => (slot ? this.slots.set(key, slot) : this.slots.delete(key));
    const before = this.slots.get(key);
    put({ row, deleted, writer: session });
    session.log.push({ undo: () => put(before), commit: () => put(deleted ? undefined : { row }) });
  }
}
