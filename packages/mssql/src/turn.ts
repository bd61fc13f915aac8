import type { EventEmitter } from 'node:events';
import type { QueryRequest } from '@pool/core';
import type { Operation } from './internals.js';
import type { OwnSql } from './requests.js';

/** One request's exclusive use of the link. */
export class Turn {
  /** Hears the server's messages. */
  audience: EventEmitter | undefined;
  /** Cancels the request, once it is on its way. */
  stop: (() => void) | undefined;
  canceled = false;
  operation: Operation | undefined;
  /** The request is a plain batch, so its SET statements outlast it. */
  isBatch = false;
  /** It only begins or ends a transaction, and so needs no settings. */
  isControl = false;
  /** Its text can take a BEGIN in front. */
  takesBegin = false;
  /** How many more parameters it can take, if its text can take the settings in front. */
  spareValues = 0;
  /** What it has to send in front of its text. */
  prefix: OwnSql | undefined;

  /** `request` is missing for the adapter's own statements. */
  constructor(readonly request?: QueryRequest) {}

  /** The attention travels on the same socket, and tedious awaits its answer, so it cannot come late. */
  cancel(): void {
    this.canceled = true;
    this.stop?.();
  }
}
