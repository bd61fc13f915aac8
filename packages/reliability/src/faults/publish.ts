import { readFile, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { DATABASES } from '../databases.js';
import { FAULTS } from './catalog.js';
import { CONTESTANTS } from './contestants.js';
import type { Result } from './run-cell.js';

const PAGE = fileURLToPath(new URL('../../../../docs/reliability.md', import.meta.url));
const VERDICTS = fileURLToPath(new URL('../../verdicts.json', import.meta.url));
const MARKED = /(?<=<!-- faults:start -->)[^]*(?=<!-- faults:end -->)/;

/** By fault, then by contestant. */
export type Verdicts = Record<string, Record<string, Result['verdict']>>;

const table = (head: string[], rows: string[][]) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');

export function score(verdicts: Verdicts, contestant: string): string {
  const run = Object.values(verdicts)
    .map((row) => row[contestant] ?? 'n/a')
    .filter((verdict) => verdict !== 'n/a');
  return `${run.filter((verdict) => verdict === 'pass').length} of ${run.length}`;
}

function render(verdicts: Verdicts): string {
  const faults = Object.entries(FAULTS);
  const names = Object.keys(CONTESTANTS);
  const cell = (verdict = 'not run') => (verdict === 'pass' ? '✓' : verdict);
  const matrix = table(
    [
      'Fault',
      ...Object.values(CONTESTANTS).map(({ label, database }) => `${label}, ${DATABASES[database].label}`),
    ],
    [
      ...faults.map(([fault, { title }]) => [title, ...names.map((name) => cell(verdicts[fault]?.[name]))]),
      ['**Passed**', ...names.map((name) => `**${score(verdicts, name)}**`)],
    ],
  );
  const criteria = table(
    ['Fault', '`--fault`', 'Passes if'],
    faults.map(([fault, { title, criterion }]) => [title, `\`${fault}\``, criterion]),
  );
  return `\n\n${matrix}\n\n${criteria}\n\n`;
}

async function writeFormatted(filepath: string, content: string): Promise<void> {
  await writeFile(filepath, await format(content, { ...(await resolveConfig(filepath)), filepath }));
}

/** Rewrites the docs' tables. Cells that were not run keep their published verdict. */
export async function publish(measured: Verdicts): Promise<void> {
  const page = await readFile(PAGE, 'utf8');
  if (!MARKED.test(page)) throw new Error(`${PAGE} lacks the faults:start and faults:end comments.`);
  const published = JSON.parse(await readFile(VERDICTS, 'utf8')) as Verdicts;
  const verdicts = Object.fromEntries(
    Object.keys(FAULTS).map((fault) => [fault, { ...published[fault], ...measured[fault] }]),
  );
  await writeFormatted(VERDICTS, JSON.stringify(verdicts, null, 2));
  await writeFormatted(
    PAGE,
    page.replace(MARKED, () => render(verdicts)),
  );
}
