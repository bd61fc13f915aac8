import type { Check } from '../check.js';
import type { Harness } from '../harness.js';
import { ambientChecks } from './ambient.js';
import { batchingChecks } from './batching.js';
import { cancelChecks } from './cancel.js';
import { commitChecks } from './commit.js';
import { connectChecks } from './connect.js';
import { differentialChecks } from './differential.js';
import { failoverChecks } from './failover.js';
import { handBackChecks } from './hand-back.js';
import { lifecycleChecks } from './lifecycle.js';
import { loadChecks } from './load.js';
import { lostConnectionChecks } from './lost-connection.js';
import { networkChecks } from './network.js';
import { processChecks } from './process.js';
import { programChecks } from './programs.js';
import { queryChecks } from './queries.js';
import { reportChecks } from './reports.js';
import { resetChecks } from './reset.js';
import { sessionStateChecks } from './session-state.js';
import { settingsChecks } from './settings.js';
import { shutdownChecks } from './shutdown.js';
import { statementCacheChecks } from './statement-cache.js';
import { streamChecks } from './streams.js';
import { transactionChecks } from './transactions.js';
import { valueChecks } from './values.js';

export function allChecks(harness: Harness): Check[] {
  return [
    ...connectChecks,
    ...lifecycleChecks,
    ...lostConnectionChecks,
    ...networkChecks,
    ...failoverChecks,
    ...queryChecks,
    ...valueChecks,
    ...streamChecks,
    ...reportChecks,
    ...transactionChecks,
    ...commitChecks,
    ...ambientChecks,
    ...handBackChecks,
    ...sessionStateChecks(harness.sessionStates ?? [], harness.hiddenChanges?.('any_table') ?? []),
    ...resetChecks,
    ...settingsChecks,
    ...cancelChecks,
    ...statementCacheChecks,
    ...batchingChecks,
    ...differentialChecks,
    ...programChecks,
    ...loadChecks,
    ...processChecks,
    ...shutdownChecks,
  ];
}
