// Runs queries side by side under the tracer that was preloaded: traced.mjs pg|mysql2 own|drop-in import|require
import { createRequire } from 'node:module';
import process from 'node:process';

const [name, api, loader] = process.argv.slice(2);
const load = loader === 'require' ? createRequire(import.meta.url) : (specifier) => import(specifier);
const url = process.env.DATABASE_URL;
const { tracer } = globalThis;
const CALLERS = 1000;

async function openPool() {
  if (api === 'own') {
    const { createPool } = await load('@pool/core');
    return createPool((await load(`@pool/${name}`))[`${name}Driver`](url), { max: 4 });
  }
  return name === 'pg'
    ? new (await load('@pool/pg/compat')).Pool({ connectionString: url, max: 4 })
    : (await load('@pool/mysql2/compat/promise')).createPool({ uri: url, connectionLimit: 4 });
}

// Neighbours in the queue differ in their text, so a span under the wrong caller shows.
const columnOf = (n) => `column_${'abcdefg'[n % 7]}`;

const pool = await openPool();
let rightAnswers = 0;
const call = (_, n) =>
  tracer.inSpan(`caller ${n}`, async () => {
    const result = await pool.query(`select lower(${name === 'pg' ? '$1' : '?'}) as ${columnOf(n)}`, [
      `n${n}`,
    ]);
    if ((result.rows ?? result[0])[0][columnOf(n)] === `n${n}`) rightAnswers++;
  });
await Promise.all(Array.from({ length: CALLERS }, call));
const batchedReads = (pool.corePool ?? pool).stats().batchedReads;
await (api === 'own' ? pool.close() : pool.end());

const spans = await tracer.spans();
const queries = spans.filter(({ statement }) => statement?.includes('column_'));
const statementUnder = new Map(queries.map(({ parent, statement }) => [parent, statement]));
const callersWithTheirSpan = spans.filter(
  (span) =>
    span.name.startsWith('caller ') && statementUnder.get(span.id)?.includes(columnOf(span.name.slice(7))),
).length;
console.log(JSON.stringify({ rightAnswers, querySpans: queries.length, callersWithTheirSpan, batchedReads }));
