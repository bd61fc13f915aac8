import type { Scenario } from '../scenario.js';
import { ACQUIRE } from './acquire.js';
import { DROP_INS } from './drop-ins.js';
import { ORMS } from './orms.js';
import { EVERYDAY, READS } from './queries.js';
import { TELEMETRY } from './telemetry.js';
import { WAITERS } from './waiters.js';

export const SCENARIOS: Scenario[] = [
  ...ACQUIRE,
  ...WAITERS,
  ...READS,
  ...EVERYDAY,
  ...DROP_INS,
  ...ORMS,
  ...TELEMETRY,
];
