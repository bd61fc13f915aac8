// The child process that runs one fault on one contestant.
import { setTimeout as sleep } from 'node:timers/promises';
import { FAULTS } from './catalog.js';
import { CONTESTANTS } from './contestants.js';
import type { Message, Result } from './run-cell.js';
import { setStage, StagingError } from './stage.js';

const [faultName = '', contestantName = '', sharedUrl = ''] = process.argv.slice(2);
const fault = FAULTS[faultName];
const contestant = CONTESTANTS[contestantName];
if (fault === undefined || contestant === undefined) throw new Error('Start this with "npm run faults".');

const tell = (message: Message) => process.send?.(message);
// This also keeps the process alive when a pool has left a call hanging.
process.on('disconnect', () => process.exit());

const stage = await setStage(contestant, fault, sharedUrl);
tell('staged');
const result = await fault.run(stage).then(
  (): Result => ({ verdict: 'pass' }),
  (error: unknown): Result => ({
    verdict: error instanceof StagingError ? 'not staged' : 'fail',
    detail: error instanceof Error ? error.message : String(error),
  }),
);
// A crash that is on its way counts.
await sleep(100);
tell(result);
