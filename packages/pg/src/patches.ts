import pg from 'pg';

type Methods = Record<'query' | 'submit' | 'handleRowDescription' | 'handleDataRow', object>;

/**
 * What has become of a client's way to send a query. A tracer only watches the call. Any other patch may
 * change what is sent or how rows are built, so pg itself has to run the query.
 */
export type Patching = 'none' | 'tracer' | 'other';

const QUERY = pg.Query.prototype as unknown as Methods;
const verdicts = new WeakMap<object, Patching>();
/** The methods of Query when they were last found to be pg's own. */
let original: Partial<Methods> = {};

export function patchingOf(client: pg.Client): Patching {
  if (!(client instanceof pg.Client) || isQueryPatched()) return 'other';
  const { query } = client as unknown as Methods;
  let verdict = verdicts.get(query);
  if (verdict === undefined) verdicts.set(query, (verdict = judge(query)));
  return verdict;
}

/** OpenTelemetry and Sentry mark their wrappers, or compile a tracing channel into the method. */
function judge(query: object): Patching {
  if ('__wrapped' in query)
    return '__original' in query && judge(query.__original as object) === 'other' ? 'other' : 'tracer';
  const source = sourceOf(query);
  if (!source.startsWith('query(') || !source.includes('null or undefined query')) return 'other';
  return /apm\$|hasSubscribers/.test(source) ? 'tracer' : 'none';
}

export function isQueryPatched(): boolean {
  const { submit, handleRowDescription, handleDataRow } = QUERY;
  if (
    submit === original.submit &&
    handleRowDescription === original.handleRowDescription &&
    handleDataRow === original.handleDataRow
  ) {
    return false;
  }
  const methods = { submit, handleRowDescription, handleDataRow };
  const isOwn = ([name, method]: [string, unknown]) =>
    typeof method === 'function' && sourceOf(method).startsWith(`${name}(`);
  if (!Object.entries(methods).every(isOwn)) return true;
  original = methods;
  return false;
}

/** A patch may be older than this module, so only its source tells it from a method of pg's class. */
function sourceOf(method: object): string {
  return Function.prototype.toString.call(method);
}
