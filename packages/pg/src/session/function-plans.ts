import type { Exchange } from '../wire/exchange.js';
import { Script } from '../wire/script.js';

const NEWEST = 'pg_catalog.max(oid)';
const RENEW = new Script('discard plans', `select ${NEWEST} from pg_catalog.pg_proc`);
/** Only an error can keep the server from running what follows. Its text is for the server's log. */
const CHECK =
  new Script(`select ('functions have changed, so the pool will discard plans: ' || ${NEWEST})::int
  from pg_catalog.pg_proc having ${NEWEST} <> $1`);

/**
 * A session keeps the plans inside the functions that it has run, even once a new function overloads or hides
 * one that they call. Discarding them at each reset would make every call slow, so they go only then.
 */
export class FunctionPlans {
  isPossible = true;
  #newest: string | null | undefined = undefined;

  /** Adds the check that goes ahead of a call. If it fails, the next one discards the plans. */
  check(exchange: Exchange): void {
    if (this.#newest !== undefined) {
      exchange.add(CHECK, [this.#newest]);
      return;
    }
    const rows = exchange.add(RENEW).collect();
    exchange.ifPassed(() => (this.#newest = rows[0]?.[0]));
  }

  /** The check has failed. If the catalogue cannot even be read, there will be no more. */
  outdate(): void {
    this.isPossible &&= this.#newest !== undefined;
    this.#newest = undefined;
  }
}
