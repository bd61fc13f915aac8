import type { Scenario } from '../scenario.js';
import { ACQUIRE } from './acquire.js';
import { APPLICATION } from './application.js';
import { ORMS } from './orms.js';
import { OVERLOAD } from './overload.js';
import { DROP_INS, EVERYDAY, READS, TRANSACTIONS } from './queries.js';
import { SIZE } from './size.js';
import { TELEMETRY } from './telemetry.js';
import { TENANT_READS } from './tenants.js';
import { WAITERS } from './waiters.js';

export const SCENARIOS: Scenario[] = [
  ...APPLICATION,
  ...READS,
  ...TRANSACTIONS,
  ...TENANT_READS,
  ...EVERYDAY,
  ...DROP_INS,
  ...ORMS,
  ...TELEMETRY,
  ...ACQUIRE,
  ...WAITERS,
  ...OVERLOAD,
  // Last, because the server goes on writing 20,000 tables for a while.
  ...SIZE,
];
