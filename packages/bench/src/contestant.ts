// One contestant of one scenario, in plain Node: contestant.js <scenario> <contestant>
import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';
import type { Round } from './scenario.js';
import { SCENARIOS } from './scenarios/index.js';

export type Command =
  | { type: 'open'; url: string }
  | { type: 'round'; durationMs: number }
  | { type: 'start-profile' }
  | { type: 'save-profile'; path: string };

const [scenarioName, name = ''] = process.argv.slice(2);
const inspector = new Session();
let round: Round;

async function obey(command: Command): Promise<unknown> {
  switch (command.type) {
    case 'open': {
      const open = SCENARIOS.find((scenario) => scenario.name === scenarioName)?.contestants[name];
      if (!open) throw new Error('The build does not have this contestant: run npm run build');
      round = await open(command.url);
      return;
    }
    case 'round':
      return round(command.durationMs);
    case 'start-profile':
      inspector.connect();
      await inspector.post('Profiler.enable');
      await inspector.post('Profiler.setSamplingInterval', { interval: 250 });
      return inspector.post('Profiler.start');
    case 'save-profile':
      return writeFile(command.path, JSON.stringify((await inspector.post('Profiler.stop')).profile));
  }
}

// A failure ends the process, and the parent reports what it printed.
process.on('message', (command: Command) => void obey(command).then((reply) => process.send?.(reply ?? {})));
process.on('disconnect', () => process.exit());
