import { errorField, type PoolError } from '../errors.js';

type Translate = (error: PoolError) => unknown;

/** The errors that a stock pool has for these cases. One that is left out reaches the caller as it is. */
export interface StockErrors {
  readonly closed: Translate;
  readonly connectTimeout: Translate;
  readonly acquireTimeout?: Translate;
  readonly queueFull?: Translate;
}

/** Builds a drop-in's `toStockError`. A failed connect gives the driver's own error, as on every stock pool. */
export function mapErrors(stock: StockErrors): Translate {
  return (error) => {
    switch (error.code) {
      case 'POOL_CLOSED':
        return stock.closed(error);
      case 'POOL_CONNECT_FAILED':
        return isConnectTimeout(error) ? stock.connectTimeout(error) : (error.cause ?? error);
      case 'POOL_ACQUIRE_TIMEOUT':
        return stock.acquireTimeout?.(error) ?? error;
      case 'POOL_QUEUE_FULL':
        return stock.queueFull?.(error) ?? error;
      default:
        return error;
    }
  };
}

export function isConnectTimeout(failure: Error): boolean {
  return errorField(failure.cause, 'code') === 'POOL_DRIVER_TIMEOUT';
}
