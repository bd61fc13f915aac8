import { CYCLES } from '../clients/no-io.js';
import { underLoad } from '../measure/load.js';
import { callersLabel, isOurs, mapValues, times, type Scenario } from '../scenario.js';

const RIVALS = Object.keys(CYCLES).filter((name) => !isOurs(name));

function cycles(callers: number, factor: number): Scenario {
  return {
    name: `cycle-${callers}`,
    title: `Acquire and release with no I/O, ${callersLabel(callers)}`,
    group: 'acquire',
    contestants: mapValues(CYCLES, (open) => async () => underLoad(callers, await open())),
    targets: [times(factor, ...RIVALS)],
  };
}

export const ACQUIRE = [cycles(1, 3), cycles(100, 3), cycles(10_000, 2)];
