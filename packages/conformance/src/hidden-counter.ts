import assert from 'node:assert/strict';
import type { Pool, QueryResult } from '@pool/core';
import type { Rig } from './rig.js';

/** Makes the harness's hidden writes, and compares the counter behind them with what callers were told. */
export class HiddenCounter {
  readonly #rig: Rig;
  readonly #pool: Pool;
  #before = 0;
  #called = 0;
  #acknowledged = 0;

  private constructor(rig: Rig, pool: Pool) {
    this.#rig = rig;
    this.#pool = pool;
  }

  static async start(rig: Rig, pool: Pool): Promise<HiddenCounter> {
    const counter = new HiddenCounter(rig, pool);
    counter.#before = await counter.#read();
    return counter;
  }

  async add(text = this.#rig.harness.hiddenWrites.reads[0] ?? ''): Promise<QueryResult> {
    this.#called++;
    const result = await this.#pool.query(text);
    this.#acknowledged++;
    return result;
  }

  /** A call that failed may have been stored or not. */
  async assertEachRanOnce(): Promise<void> {
    const stored = (await this.#read()) - this.#before;
    assert.ok(
      stored >= this.#acknowledged && stored <= this.#called,
      `hidden writes were repeated or lost: ${this.#called} made, ${this.#acknowledged} acknowledged, ${stored} stored`,
    );
  }

  async #read(): Promise<number> {
    return Number((await this.#rig.observer.query(this.#rig.harness.hiddenWrites.count)).rows[0]?.n);
  }
}
