import { afterAll, expect, test } from 'vitest';
import { startPostgres } from '@pool/testbed';
import { pgHarness } from '../../pg/test/harness.js';
import { allChecks } from '../src/checks/index.js';
import { runCheck } from '../src/rig.js';
import * as fault from './faults.js';

const { answers, both, skips, speaks } = fault;
const unclassified = answers('errors.classify', undefined);
const commitsInstead = speaks({ rollback: 'commit' });
const noSettings = answers('session.applySettings', undefined);
const alwaysIdle = answers('status.read', 'idle');
const blindHandle = both(fault.exposesAll, alwaysIdle, fault.neverResets);

/** Part of a check's name, a fault in the PostgreSQL driver, and the complaint that the check must make. */
const CASES = [
  ['unused for 10 s', fault.seemsBusy, /close\(\) did not settle/],
  ['come in turn', answers('status.read', 'dead'), /connections are idle/],
  ['fills minIdle', fault.sharesOneConnection, /share a session/],
  ['times out drops', fault.ignoresAbort, /socket is dropped/],
  ['caller can abort', fault.ignoresAbort, /close\(\) did not settle/],
  ['reaches callers at once', unclassified, /refused callers did not settle/],
  ['refreshed credentials', () => ({ 'errors.refreshesCredentials': false }), /POOL_CONNECT_FAILED/],
  ['connection limit', answers('errors.classify', 'misconfigured'), /should still be waiting/],
  ['shows the password', (_, url) => ({ url }), /driver shows the password/],

  ['retired connection', skips('close'), /session ends/],
  ['lowering max', skips('close'), /session ends/],
  ['new address', skips('close'), /old links are closed/],
  ['a leak is reported', fault.exposesAll, /last statement of lease.connection/],
  ['second connection', answers('status.read', 'busy'), /likely cause/],

  ['a probe keeps', skips('validate'), /next borrower failed/],
  ['keepalive replaces', skips('validate'), /connection is replaced/],
  ['noticed and refilled', skips('link.watch'), /connections are replaced/],
  ['a killed lease', fault.reconnects, /killed lease succeeded/],
  ['fails the running statement', fault.reconnects, /statement of lease.query did not settle/],
  ['a write whose answer is lost', fault.reconnects, /the write succeeded/],
  ['ordinary SQL error', answers('errors.classify', 'lost'), /cost a connection/],
  ['isFatal', both(skips('link.watch'), fault.exposesAll), /outlived a fatal error/],
  ['server restart', answers('errors.classify', 'misconfigured'), /should still be waiting/],

  ['silently dropped', skips('validate'), /next query did not settle/],
  ['acquire fails on time', skips('validate'), /acquire succeeded/],
  ['a query is bounded', fault.givesUpQuietly, /timeoutMs succeeded/],
  [
    'black-holed statement',
    answers('link.isRunning', Promise.resolve(false)),
    /slow statement should still be waiting/,
  ],
  ['frees the slot at once', fault.waitsToClose, /did not settle/],
  ['a read that gets no answer', fault.waitsToClose, /did not settle/],
  ['at most 30 attempts', fault.retriesConnects, /connection attempts in 3 s/],

  ['demotion', unclassified, /can write again/],
  ['starts on a demoted', unclassified, /can write again/],
  ['causes no churn', fault.turnsReadOnly, /cost a connection/],
  ['failover() skips', answers('replication.isReadOnly', Promise.resolve(false)), /the write failed/],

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
  ['run in order', fault.remembersReads, /out of order/],

  [
    'names its columns',
    fault.altersResults((result) => ({ ...result, columns: Object.keys(result.rows[0] ?? {}) })),
    /columns are wrong/,
  ],
  ['read during the call', fault.sendsLater, /read after the call/],
  ['sql.values inserts', fault.altersResults((result) => ({ ...result, rowCount: 1 })), /wrong rowCount/],
  ['sql.json stores', fault.altersValues((value) => (value === '[]' ? '{}' : value)), /value changed/],
  [
    'ambiguous array',
    fault.altersValues((value) => (Array.isArray(value) ? 0 : value)),
    /array gave the wrong rows/,
  ],
  ['the dialect allows', speaks({ maxValues: 70_000 }), /longest list failed/],

  ['every row in order', fault.altersStreams((chunks) => chunks.slice(0, 1)), /rows are missing/],
  ['slow reader', fault.readsAhead, /read ahead/],
  ['each free the connection', fault.hidesFailedStreams, /bad stream succeeded/],
  ['go on after a stream', fault.streamsElsewhere, /outside its transaction/],

  ['one query event', fault.exposesAll, /every statement is reported/],
  ['its own query event', fault.altersBatches((result) => ({ ...result, rowCount: 9 })), /do not match/],
  ["the server's id", answers('link.serverId', 1), /described wrongly/],
  ["caller's frame", fault.freezesErrors, /lacks the caller's frame/],

  ['after a BEGIN that failed', fault.ignoresFailedBegin, /outside its transaction/],
  ['confirmed the commit', fault.confirmsCommitsEarly, /should still be waiting/],
  ['the server refuses harms', fault.confirmsCommitsEarly, /first transaction succeeded/],
  ['deferred trigger fails', fault.confirmsCommitsEarly, /first transaction succeeded/],
  ['holds up nobody else', fault.commitsInTurn, /other transactions did not settle/],
  ['cancelled in place', skips('queries.cancel'), /other transactions did not settle/],

  ['inside one join it', commitsInstead, /wrong work was committed/],
  ['outlives one', speaks({ commit: 'rollback' }), /wrong work was committed|ROLLED_BACK|rolled back/],
  ['nothing is kept', commitsInstead, /wrong work was committed/],

  ['become its savepoint', commitsInstead, /wrong work was committed/],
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
  ['rollback fails', both(fault.noticesNothing, fault.neverResets), /next borrower failed/],
  ['without `status`', commitsInstead, /abandoned write was committed/],
  [
    'only changes the session',
    both(alwaysIdle, speaks({ begin: () => ['select 1; begin'] })),
    /begin succeeded/,
  ],
  ['leaves a transaction open', alwaysIdle, /the statement succeeded/],
  ['at release finishes', blindHandle, /is on offer/],
  ['at release is not committed', blindHandle, /is on offer/],
  ['unread stream', blindHandle, /next borrower did not settle/],
  ['refuse work', fault.exposesAll, /after release succeeded/],
  ['listeners added', fault.exposesAll, /listener reached/],

  ['the next borrower sees no', fault.neverResets, /reached the next borrower/],
  ['a change hidden in', fault.trustsStatementText, /reached the next borrower/],
  ['or fail loudly', speaks({ syntax: {} }), /another answer/],
  ['as on a stock pool', fault.resetsAfterEachStatement, /another answer|fails even on a lease/],
  ['stored once for each call', fault.repeatsReads, /repeated or lost/],

  ['round trip per statement', fault.resetsApart, /round trips for 30/],
  ['adds no round trip', fault.resetsApart, /round trips for 30/],
  ["onConnect's effects", fault.forgetsSetUp, /undid onConnect|onConnect made no/],
  ['reset fails', fault.hidesFailedResets, /connection is closed/],
  ['reset that is late', fault.resetsLate, /reached the next borrower/],

  ['and stay values', noSettings, /wrong tenant/],
  ["the pool's function", noSettings, /wrong tenant/],
  ['a lease keeps its own', noSettings, /wrong tenant/],
  ['different tenants', fault.sharesSettingsInBatches, /wrong tenant/],
  ['no round trip of their own', fault.asksForSettings, /round trips for 10/],
  ['row-level security', noSettings, /another's row/],

  ['queryTimeoutMs bounds', fault.exposesAll, /lease.connection did not settle/],
  ['stops the statement', skips('queries.cancel'), /next borrower did not settle/],
  ['late cancel', fault.cancelsLate, /should still be waiting/],
  ['aborted transaction', commitsInstead, /wrong work was committed/],

  ['that repeat are prepared', fault.neverPrepares, /not prepared/],
  ['it is bounded', fault.preparesForever, /holds \d+ prepared/],
  ['change of its table', fault.preparesForever, /repeated statement failed/],
  ["column's type", fault.preparesForever, /repeated statement failed/],
  ['works after a reset', both(fault.preparesForever, fault.discardsStatements), /repeated statement failed/],
  ['change of schema', fault.remembersReads, /old schema was used/],

  ['each caller gets its own rows', fault.shufflesBatches, /another's rows/],
  ['sees every commit', fault.remembersBatchedReads, /read was stale/],
  ['error or abort', fault.hidesFailedBatches, /bad read succeeded/],
  ['hidden behind a view', fault.reportsNothing, /repeated or lost/],
  ['an earlier member left', fault.batchesWithoutResets, /earlier member's tenant/],
  ['is not run again', fault.reportsNothing, /repeated or lost/],
  ['does not hold up the rest', fault.hidesFailedBatches, /another's rows/],
  ['nobody is overtaken', fault.remembersBatchedReads, /order was not kept/],
  ['cut under a batch', fault.hidesFailedBatches, /another's rows/],
  ['random workloads', fault.remembersBatchedReads, /with both on/],

  ['as on a new connection', fault.trustsStatementText, /on a new connection/],

  ['never share a session', fault.sharesOneConnection, /share a session/],
  ['transfers add up', commitsInstead, /books do not match/],

  ['keep the process alive', skips('link.unref'), /no socket holds the process/],
  ['sockets retain', fault.opensSocketsInQueries, /caller's context/],
  ['TCP keepalive', fault.delaysKeepalive, /long delay/],

  ['serves accepted callers', skips('close'), /session ends/],
  ['running statement finish', fault.givesUpQuietly, /should still be waiting/],
  ['hard limit', skips('link.destroy'), /sockets are dropped/],
];

const spare = await startPostgres({ tls: true });
afterAll(() => spare.stop());
const sound = { ...(await pgHarness(spare)), patienceMs: 2000 };

function broken(check, breakDriver) {
  const breaking = (make) => (url) => {
    const driver = make(url);
    // The suite's own observer takes the URL as it is, and must see the truth.
    const isObserver = url === sound.url && !check.name.startsWith('process');
    return isObserver ? driver : fault.patched(driver, breakDriver(driver, url));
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
// Those that halt the spare server, count its logins, share the hidden counter or watch the whole process cannot.
const needsQuiet = ({ name, needs }) =>
  /spare|limitedUrl|untrustedUrl|hiddenWrites/.test(needs.join()) || name.startsWith('process');

for (const concurrent of [false, true]) {
  for (const [part, breakDriver, complaint] of CASES) {
    for (const check of checks.filter((one) => one.name.includes(part) && needsQuiet(one) !== concurrent)) {
      test(`catches a broken driver: ${check.name}`, { concurrent, timeout: 120_000 }, async ({ expect }) => {
        await expect(runCheck(check, broken(check, breakDriver))).rejects.toThrow(complaint);
      });
    }
  }
}
