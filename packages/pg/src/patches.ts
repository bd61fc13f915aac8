import pg from 'pg';

type Methods = Record<string, unknown>;

const QUERY = pg.Query.prototype as unknown as Methods;
const verdicts = new WeakMap<object, boolean>();

/** Whether a program has changed how pg sends a query or builds its rows. Our own messages would bypass that. */
export function isPatched(client: pg.Client): boolean {
  const { query } = client as unknown as Methods;
  return (
    query !== (pg.Client.prototype as unknown as Methods).query ||
    !(isTraced(client) || isOriginal(query, 'query')) ||
    !isOriginal(QUERY.submit, 'submit') ||
    !isOriginal(QUERY.handleRowDescription, 'handleRowDescription') ||
    !isOriginal(QUERY.handleDataRow, 'handleDataRow')
  );
}

/** OpenTelemetry marks its wrapper, which passes any kind of query on. */
export function isTraced(client: pg.Client): boolean {
  return '__wrapped' in ((client as unknown as Methods).query as object);
}

/** A patch may be older than this module, so only its source tells it from a method of pg's class. */
function isOriginal(method: unknown, name: string): boolean {
  let verdict = verdicts.get(method as object);
  if (verdict === undefined) {
    verdict = Function.prototype.toString.call(method).startsWith(`${name}(`);
    verdicts.set(method as object, verdict);
  }
  return verdict;
}
