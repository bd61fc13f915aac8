import { expect, test } from 'vitest';
import { ACCOUNTS, Ledger, OPENING_BALANCE } from '../src/soak/ledger.js';

const CLEAN = {
  moneyGained: 0,
  wrongBalances: 0,
  lost: 0,
  repeated: 0,
  refusedButStored: 0,
  underWrongTenant: 0,
};
const TRANSFER = { id: 0, payer: 0, payee: 1, amount: 5, caller: 7, tenant: 't7' };

test.each([
  ['an acknowledged transfer', 'acknowledged', [TRANSFER], [-5, 5], {}],
  ['an unknown outcome that was stored', 'unknown', [TRANSFER], [-5, 5], {}],
  ['an unknown outcome that was not', 'unknown', [], [], {}],
  ['a lost commit', 'acknowledged', [], [], { lost: 1 }],
  ['a repeated write', 'unknown', [TRANSFER, TRANSFER], [-10, 10], { repeated: 1 }],
  ['a refused transfer that was stored', 'refused', [TRANSFER], [-5, 5], { refusedButStored: 1 }],
  ['half a transfer', 'refused', [], [-5], { moneyGained: -5, wrongBalances: 1 }],
  ["another's tenant", 'acknowledged', [{ ...TRANSFER, tenant: 't8' }], [-5, 5], { underWrongTenant: 1 }],
])('the audit of %s', (_, outcome, transfers, changes, found) => {
  const ledger = new Ledger();
  ledger.record(ledger.open(), outcome);
  const accounts = Array.from({ length: ACCOUNTS }, (_, id) => ({
    id,
    balance: OPENING_BALANCE + (changes[id] ?? 0),
  }));
  expect(ledger.audit(accounts, transfers)).toEqual({ ...CLEAN, ...found });
});

test('outcomes survive the growth of the ledger', () => {
  const ledger = new Ledger();
  for (let count = 0; count < 5000; count++) ledger.record(ledger.open(), 'acknowledged');
  expect(ledger.idsOf('acknowledged')).toHaveLength(5000);
});
