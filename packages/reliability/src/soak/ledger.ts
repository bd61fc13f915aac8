export const ACCOUNTS = 1000;
export const OPENING_BALANCE = 1000;

const OUTCOMES = ['unknown', 'acknowledged', 'refused'] as const;
export type Outcome = (typeof OUTCOMES)[number];

export interface Account {
  id: number;
  balance: number;
}

export interface Transfer {
  id: number;
  payer: number;
  payee: number;
  amount: number;
  /** Who made it, and the tenant that the server read from the session. */
  caller: number;
  tenant: string | null;
}

export const tenantOf = (caller: number) => `t${caller}`;

/** What callers were told about their transfers. It is kept outside the heap, which the soak measures. */
export class Ledger {
  #outcomes = new Uint8Array(1024);
  #size = 0;

  open(): number {
    if (this.#size === this.#outcomes.length) {
      const larger = new Uint8Array(2 * this.#size);
      larger.set(this.#outcomes);
      this.#outcomes = larger;
    }
    return this.#size++;
  }

  record(id: number, outcome: Outcome): void {
    this.#outcomes[id] = OUTCOMES.indexOf(outcome);
  }

  idsOf(outcome: Outcome): number[] {
    const code = OUTCOMES.indexOf(outcome);
    return [...this.#outcomes.subarray(0, this.#size).keys()].filter((id) => this.#outcomes[id] === code);
  }

  /** Counts the ways in which the server's tables differ from what callers were told. */
  audit(accounts: Account[], transfers: Transfer[]) {
    const copies = new Map<number, number>();
    const moved = new Map<number, number>();
    const add = (to: Map<number, number>, key: number, n: number) => to.set(key, (to.get(key) ?? 0) + n);
    for (const { id, payer, payee, amount } of transfers) {
      add(copies, id, 1);
      add(moved, payer, -amount);
      add(moved, payee, amount);
    }
    return {
      moneyGained: accounts.reduce((sum, { balance }) => sum + balance, 0) - ACCOUNTS * OPENING_BALANCE,
      wrongBalances: accounts.filter(({ id, balance }) => balance !== OPENING_BALANCE + (moved.get(id) ?? 0))
        .length,
      lost: this.idsOf('acknowledged').filter((id) => !copies.has(id)).length,
      repeated: [...copies.values()].filter((count) => count > 1).length,
      refusedButStored: this.idsOf('refused').filter((id) => copies.has(id)).length,
      underWrongTenant: transfers.filter(
        ({ amount, caller, tenant }) => (tenant ?? '') !== (amount === 0 ? '' : tenantOf(caller)),
      ).length,
    };
  }
}
