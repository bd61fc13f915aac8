import { serialize } from 'pg-protocol';

const EXECUTE = serialize.execute();

// Never reused, so that even a pooler that went undetected cannot run the wrong statement.
const NAME_PREFIX = `pool_${Math.random().toString(36).slice(2, 8)}_`;
let namesGiven = 0;

export function freshName(): string {
  return NAME_PREFIX + (namesGiven++).toString(36);
}

/** Values as they go on the wire. */
export type WireValues = readonly (string | Buffer | null)[];
export type Command = string | { readonly text: string; readonly values: WireValues };

/** Statements of the pool's own. Their messages are built once, and they can be prepared like any other. */
export class Script {
  readonly commands: readonly { name: string; text: string; values: WireValues }[];
  #plain: Buffer | undefined;
  #prepared: Buffer | undefined;

  constructor(...commands: Command[]) {
    this.commands = commands.map((command) => ({
      name: freshName(),
      ...(typeof command === 'string' ? { text: command, values: [] } : command),
    }));
  }

  /** Prepares them. After an error some may exist already, and closing one that does not is allowed. */
  parse(): Buffer {
    return Buffer.concat(
      this.commands.flatMap(({ name, text }) => [
        serialize.close({ type: 'S', name }),
        serialize.parse({ name, text }),
      ]),
    );
  }

  /** Runs them, with `values` in place of their own if given. */
  run(isPrepared: boolean, values?: WireValues): Buffer {
    if (values !== undefined) return this.#encode(isPrepared, values);
    return isPrepared ? (this.#prepared ??= this.#encode(true)) : (this.#plain ??= this.#encode(false));
  }

  #encode(isPrepared: boolean, given?: WireValues): Buffer {
    const messages: Buffer[] = [];
    for (const { name, text, values } of this.commands) {
      if (!isPrepared) messages.push(serialize.parse({ text }));
      messages.push(bind(isPrepared ? name : '', given ?? values), EXECUTE);
    }
    return Buffer.concat(messages);
  }
}

export function bind(statement: string, values: WireValues, portal = ''): Buffer {
  return serialize.bind({ statement, portal, values: values as unknown[] });
}

export const BEGIN = new Script('begin');
export const COMMIT = new Script('commit');
