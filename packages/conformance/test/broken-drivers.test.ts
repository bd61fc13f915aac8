import { afterAll, expect, test } from 'vitest';
import { startPostgres } from '@pool/testbed';
import { pgHarness } from '../../pg/test/harness.js';
import { allChecks } from '../src/checks/index.js';
import { runCheck } from '../src/rig.js';
import * as fault from './faults.js';

const { answers, both, skips, speaks } = fault;
const unclassified = answers('classify', undefined);
const commitsInstead = speaks({ rollback: 'commit' });
const alwaysIdle = answers('state', 'idle');
const blindHandle = both(both(fault.exposesAll, alwaysIdle), answers('isDirty', false));

/** Part of a check's name, a fault in the PostgreSQL driver, and the complaint that the check must make. */
const CASES = [
  ['unused for 10 s', fault.seemsBusy, /close\(\) did not settle/],
  ['come in turn', answers('state', 'dead'), /connections are idle/],
  ['fills minIdle', fault.sharesOneConnection, /share a session/],
  ['times out drops', fault.ignoresAbort, /socket is dropped/],
  ['caller can abort', fault.ignoresAbort, /close\(\) did not settle/],
  ['reaches callers at once', unclassified, /refused callers did not settle/],
  ['refreshed credentials', () => ({ refreshesCredentials: false }), /POOL_CONNECT_FAILED/],
  ['connection limit', answers('classify', 'misconfigured'), /should still be waiting/],
  ['shows the password', (_, url) => ({ url }), /driver shows the password/],

  ['retired connection', skips('close'), /session ends/],
  ['lowering max', skips('close'), /session ends/],
  ['new address', skips('close'), /old links are closed/],
  ['a leak is reported', fault.exposesAll, /last statement of lease.connection/],
  ['second connection', answers('state', 'busy'), /likely cause/],

  ['a probe keeps', skips('validate'), /next borrower failed/],
  ['keepalive replaces', skips('validate'), /connection is replaced/],
  ['noticed and refilled', skips('watch'), /connections are replaced/],
  ['a killed lease', fault.reconnects, /killed lease succeeded/],
  ['fails the running statement', fault.reconnects, /statement of lease.query did not settle/],
  ['answer is lost', fault.reconnects, /the write succeeded/],
  ['ordinary SQL error', answers('classify', 'lost'), /cost a connection/],
  ['isFatal', skips('watch'), /outlived a fatal error/],
  ['server restart', answers('classify', 'misconfigured'), /should still be waiting/],

  ['silently dropped', skips('validate'), /next query did not settle/],
  ['acquire fails on time', skips('validate'), /acquire succeeded/],
  ['a query is bounded', fault.givesUpQuietly, /timeoutMs succeeded/],
  ['at most 30 attempts', fault.retriesConnects, /connection attempts in 3 s/],

  ['demotion', unclassified, /can write again/],
  ['causes no churn', fault.turnsReadOnly, /cost a connection/],
  ['failover() skips', answers('isReadOnly', Promise.resolve(false)), /the write failed/],

  [
    'counts those returned',
    fault.altersResults(({ rows }) => ({ rows, rowCount: rows.length })),
    /wrong rowCount/,
  ],
  ['text and null', fault.altersValues((value) => value?.replace?.('\\', '') ?? value), /value changed/],
  ['never becomes SQL', fault.interpolatesValues, /run as SQL/],
  ['identifiers are quoted', speaks({ quoteIdentifier: (name) => `"${name}"` }), /the query failed/],
  ['64-bit', fault.altersValues(Number), /digits were lost/],
  ["driver's own API gives it", fault.wrapsErrors, /error was changed/],
  ['run in order', fault.remembersReads('query'), /out of order/],

  ['if the callback resolves', commitsInstead, /wrong work was committed/],
  [
    'is a savepoint',
    speaks({
      savepoint: () => 'savepoint a',
      rollbackToSavepoint: () => 'rollback to a',
      releaseSavepoint: () => undefined,
    }),
    /wrong work was committed/,
  ],
  ['isolation level holds', speaks({ begin: () => ['begin'] }), /level was not applied/],
  ['refuses writes', speaks({ begin: () => ['begin'] }), /the write succeeded/],
  ['swallowed error', fault.hidesFailedTransactions, /misreported/],
  ['deadlock victim', fault.hidesFailedTransactions, /exactly one transaction/],
  ['only on request', unclassified, /not retried/],
  ['unknown outcome', fault.noticesNothing, /failed with POOL_COMMIT_UNKNOWN/],
  ['killed before the commit', fault.reconnects, /the transaction succeeded/],

  ['its locks go', commitsInstead, /abandoned write was committed/],
  ['a failed transaction', alwaysIdle, /next borrower's write failed/],
  [
    'rollback fails',
    both(fault.noticesNothing, answers('state', 'transaction'), fault.hidesErrors),
    /next borrower failed/,
  ],
  ['a clean borrow', answers('isDirty', true), /clean session was reset/],
  [
    'only changes the session',
    both(alwaysIdle, speaks({ begin: () => ['select 1; begin'] })),
    /begin succeeded/,
  ],
  ['leaves a transaction open', alwaysIdle, /the statement succeeded/],
  ['at release finishes', blindHandle, /is on offer/],
  ['at release is not committed', both(blindHandle, answers('isDirty', false)), /is on offer/],
  ['unread stream', blindHandle, /next borrower did not settle/],
  ['refuse work', fault.exposesAll, /after release succeeded/],
  ['listeners added', fault.exposesAll, /listener reached/],

  ['the next borrower sees no', skips('reset'), /reached the next borrower/],
  ["onConnect's effects", fault.resetsAfterSetUp, /undid onConnect/],
  ["onConnect's own changes", skips('markClean'), /clean session was reset/],
  ['reset fails', fault.hidesFailedResets, /next borrower failed/],

  ['stops the statement', skips('cancel'), /next borrower did not settle/],
  ['late cancel', fault.cancelsLate, /should still be waiting/],
  ['aborted transaction', commitsInstead, /wrong work was committed/],

  ['that repeat are prepared', fault.neverPrepares, /not prepared/],
  ['it is bounded', fault.preparesForever, /holds \d+ prepared/],
  ['change of its table', fault.preparesForever, /repeated statement failed/],
  ["column's type", fault.preparesForever, /repeated statement failed/],
  ['works after a reset', both(fault.preparesForever, fault.discardsStatements), /repeated statement failed/],
  ['change of schema', fault.remembersReads('query'), /old schema was used/],

  ['its own rows', fault.altersBatches((results) => results.toReversed()), /another's rows/],
  ['sees every commit', fault.remembersReads('batch'), /read was stale/],
  ['error or abort', fault.hidesFailedBatches, /bad read succeeded/],
  ['hidden behind a view', fault.batchesUnguarded, /repeated or lost/],
  ['does not hold up the rest', fault.hidesFailedBatches, /another's rows/],
  ['nobody is overtaken', fault.remembersReads('batch'), /order was not kept/],
  ['cut under a batch', fault.hidesFailedBatches, /another's rows/],
  ['random workloads', fault.remembersReads('batch'), /with both on/],

  ['never share a session', fault.sharesOneConnection, /share a session/],
  ['transfers add up', commitsInstead, /books do not match/],

  ['keep the process alive', skips('unref'), /no socket holds the process/],
  ['sockets retain', fault.opensSocketsInQueries, /caller's context/],
  ['TCP keepalive', fault.delaysKeepalive, /long delay/],

  ['serves accepted callers', skips('close'), /session ends/],
  ['running statement finish', fault.givesUpQuietly, /should still be waiting/],
  ['hard limit', skips('destroy'), /sockets are dropped/],
];

const spare = await startPostgres({ tls: true });
afterAll(() => spare.stop());
const sound = { ...(await pgHarness(spare)), patienceMs: 2000 };

function broken(check, breakDriver) {
  const breaking = (make) => (url) => {
    const driver = make(url);
    // The suite's own observer takes the URL as it is, and must see the truth.
    const isObserver = url === sound.url && !check.name.startsWith('process');
    return isObserver ? driver : { ...driver, ...breakDriver(driver, url) };
  };
  return { ...sound, driver: breaking(sound.driver), refreshingDriver: breaking(sound.refreshingDriver) };
}

const checks = allChecks(sound);
const casesFor = (check) => CASES.filter(([part]) => check.name.includes(part));

test('every check has exactly one broken driver, and every broken driver a check', () => {
  expect(checks.filter((check) => casesFor(check).length !== 1).map(({ name }) => name)).toEqual([]);
  expect(CASES.filter(([part]) => !checks.some(({ name }) => name.includes(part)))).toEqual([]);
});

// Most of the time goes into waiting for what a broken driver never does, so checks run side by side.
// Those that halt the spare server, count its logins or watch the whole process cannot.
const needsQuiet = ({ name, needs }) =>
  /spare|limitedUrl|untrustedUrl/.test(needs.join()) || name.startsWith('process');

for (const concurrent of [false, true]) {
  for (const [part, breakDriver, complaint] of CASES) {
    for (const check of checks.filter((one) => one.name.includes(part) && needsQuiet(one) !== concurrent)) {
      test(`catches a broken driver: ${check.name}`, { concurrent, timeout: 120_000 }, async ({ expect }) => {
        await expect(runCheck(check, broken(check, breakDriver))).rejects.toThrow(complaint);
      });
    }
  }
}
