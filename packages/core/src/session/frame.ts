import { AsyncLocalStorage } from 'node:async_hooks';
import type { SessionSettings } from '../driver.js';
import type { GivenSettings } from '../options.js';
import type { Limits } from './limits.js';

/** One run of a `transaction()` callback: a transaction, or a savepoint in one. `B` is its borrow. */
export class Frame<B> {
  readonly borrow: B;
  readonly outer: Frame<B> | undefined;
  readonly depth: number;
  limits: Limits | undefined = undefined;
  /** In force for its statements. */
  settings: SessionSettings | undefined = undefined;
  /** Those of them that its call, or an outer one, gave by name. */
  givenSettings: GivenSettings | undefined = undefined;
  /** True while its callback runs. */
  open = false;
  /** The pool whose calls join it. */
  ambientIn: object | undefined;
  /** It or an outer one is rolled back in any case. */
  isRehearsal: boolean;
  /** Calls made from its callback can find it. */
  isTracked: boolean;
  /** The tracked frame from whose callback it was started, on any connection. */
  startedIn: Frame<unknown> | undefined = undefined;
  /** Calls from its callback that wait to open the next savepoint. */
  waiting: Set<() => void> | undefined = undefined;
  /** In an ambient transaction: the borrow's writes when it began, and those made from inside it since. */
  writesBefore = 0;
  ownWrites = 0;

  constructor(borrow: B, outer: Frame<B> | undefined) {
    this.borrow = borrow;
    this.outer = outer;
    this.depth = (outer?.depth ?? 0) + 1;
    this.ambientIn = outer?.ambientIn;
    this.isRehearsal = outer?.isRehearsal ?? false;
    this.isTracked = outer?.isTracked ?? false;
  }
}

const current = new AsyncLocalStorage<Frame<unknown>>();
let running = 0;
let ambientWasUsed = false;

/** Runs a frame's callback so that calls made from it can find the frame. */
export async function runTracked<T>(frame: Frame<unknown>, work: () => Promise<T> | T): Promise<T> {
  frame.startedIn = findFrame((other) => other.open || other.ambientIn !== undefined);
  ambientWasUsed ||= frame.ambientIn !== undefined;
  running++;
  try {
    return await current.run(frame, work);
  } finally {
    // On Node 20 the storage slows every promise. But work may outlive an ambient frame, and must still find it.
    if (--running === 0 && !ambientWasUsed) current.disable();
  }
}

/** The innermost frame that matches, of those from whose callbacks this is called. */
export function findFrame<B>(matches: (frame: Frame<unknown>) => boolean): Frame<B> | undefined {
  let frame = current.getStore();
  while (frame !== undefined && !matches(frame)) frame = frame.startedIn;
  return frame as Frame<B> | undefined;
}

export function ambientIsUsed(): boolean {
  return ambientWasUsed;
}
