import type { ConnectionOptions } from 'mysql2';

export interface Formatter {
  format(sql: string, values: unknown): string;
}

/**
 * The text by which the pool judges a call of mysql2's `query`. That is the template, which repeats,
 * unless formatting can put SQL into it: a custom format, a raw value, or a name that is called.
 */
export function textToJudge(
  sql: string,
  values: unknown,
  customFormat: ConnectionOptions['queryFormat'],
  formatter: Formatter,
): string {
  if (!customFormat && !holdsSql(values, 0) && !(sql.includes('??') && CALLED_NAME.test(sql))) return sql;
  try {
    if (!customFormat) return formatter.format(sql, values ?? []);
    const text = Reflect.apply(customFormat as (...args: unknown[]) => unknown, formatter, [
      sql,
      values ?? [],
    ]);
    return typeof text === 'string' ? text : '';
  } catch {
    // The call itself reports a value that cannot be formatted. An empty text is judged as unknown.
    return '';
  }
}

const CALLED_NAME = /(?<!into\s{1,9})\?\?\s*\(/i;
const DEEPEST = 4;

function holdsSql(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || value === null || value instanceof Date || ArrayBuffer.isView(value))
    return false;
  if ('toSqlString' in value || depth > DEEPEST) return true;
  const isPlain = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
  return (
    !isPlain ||
    (Array.isArray(value) ? value : Object.values(value)).some((item) => holdsSql(item, depth + 1))
  );
}
