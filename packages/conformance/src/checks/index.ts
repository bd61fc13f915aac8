import type { Check } from '../check.js';
import type { Harness } from '../harness.js';
import { batchingChecks } from './batching.js';
import { cancelChecks } from './cancel.js';
import { connectChecks } from './connect.js';
import { differentialChecks } from './differential.js';
import { failoverChecks } from './failover.js';
import { handBackChecks } from './hand-back.js';
import { lifecycleChecks } from './lifecycle.js';
import { loadChecks } from './load.js';
import { lostConnectionChecks } from './lost-connection.js';
import { networkChecks } from './network.js';
import { processChecks } from './process.js';
import { queryChecks } from './queries.js';
import { sessionStateChecks } from './session-state.js';
import { shutdownChecks } from './shutdown.js';
import { statementCacheChecks } from './statement-cache.js';
import { transactionChecks } from './transactions.js';

export function allChecks(harness: Harness): Check[] {
  return [
    ...connectChecks,
    ...lifecycleChecks,
    ...lostConnectionChecks,
    ...networkChecks,
    ...failoverChecks,
    ...queryChecks,
    ...transactionChecks,
    ...handBackChecks,
    ...sessionStateChecks(harness.sessionStates ?? []),
    ...cancelChecks,
    ...statementCacheChecks,
    ...batchingChecks,
    ...differentialChecks,
    ...loadChecks,
    ...processChecks,
    ...shutdownChecks,
  ];
}
