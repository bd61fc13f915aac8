import { ignore } from '../errors.js';
import { inCallerContext } from '../time/context.js';
import type { ActiveBorrow } from './borrow.js';
import { handleOf } from './handle-borrow.js';
import { snapshot } from './values.js';

type Method = (...args: unknown[]) => unknown;

/**
 * `tx.connection` behind another's COMMIT. A real handle would tie the borrow to that connection. So this stands
 * in, and holds queries back until the borrow knows where it runs. Any other use takes the real handle at once.
 */
export function heldHandle(borrow: ActiveBorrow, behindCommit: Promise<void>): unknown {
  const queryMethods: readonly PropertyKey[] = borrow.context.env.driver.queryMethods ?? [];
  const held: { send: () => void; reject: (error: unknown) => void }[] = [];
  let handle: object | undefined;
  const take = () => (handle ??= handleOf(borrow) as object);
  const sendHeld = () => {
    for (const { send } of held.splice(0)) send();
  };
  const failHeld = (error: unknown) => {
    for (const { reject } of held.splice(0)) reject(error);
  };
  const real = () => {
    sendHeld();
    return take();
  };
  const callNow = (method: PropertyKey, args: unknown[]) =>
    (Reflect.get(take(), method) as Method).apply(handle, args);

  const query = (method: PropertyKey, args: unknown[]): unknown => {
    const givesPromise = typeof args[0] === 'string' && !args.some((arg) => typeof arg === 'function');
    if (givesPromise && borrow.ended) return Promise.reject(borrow.refusal());
    if (!givesPromise || handle !== undefined || borrow.behindCommit === undefined) {
      sendHeld();
      return callNow(method, args);
    }
    if (held.length === 0) {
      // The borrow's later statements, and its COMMIT, queue behind these.
      const answered = behindCommit.then(sendHeld).then(() => borrow.session.settle());
      answered.catch(ignore);
      borrow.runner.run(() => answered, undefined).catch(failHeld);
    }
    const copy = snapshot(args) as unknown[];
    return new Promise((resolve, reject) => {
      const send = () => resolve(new Promise((sent) => sent(callNow(method, copy))));
      held.push({ send: inCallerContext(send), reject });
    });
  };

  return new Proxy(
    {},
    {
      get(_, key) {
        if (queryMethods.includes(key)) return (...args: unknown[]) => query(key, args);
        // Every promise that is resolved with it asks.
        if (key === 'then') return undefined;
        const member: unknown = Reflect.get(real(), key);
        return typeof member === 'function' && key !== 'constructor'
          ? (member as Method).bind(handle)
          : member;
      },
      set: (_, key, value) => Reflect.set(real(), key, value),
      has: (_, key) => key in real(),
      getPrototypeOf: () => Reflect.getPrototypeOf(real()),
    },
  );
}
