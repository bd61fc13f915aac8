declare module 'pg-types/lib/textParsers.js' {
  const textParsers: { init(register: (oid: number, parser: unknown) => void): void };
  export default textParsers;
}

declare module 'pg/lib/result.js' {
  import type pg from 'pg';

  const Result: new (
    rowMode: string | undefined,
    types: pg.CustomTypesConfig,
  ) => pg.QueryResult & { addCommandComplete(message: { text: string }): void };
  export default Result;
}

declare module 'pg/lib/utils.js' {
  const utils: { prepareValue: (value: unknown) => unknown };
  export default utils;
}
