// What more than one adapter needs. Applications import '@pool/core'.
export { errorField, ignore } from '../errors.js';
export { standardDialect } from '../queries/dialect.js';
export { words } from '../queries/vocabulary.js';
export { detached, inCallerContext } from '../time/context.js';
export { listenersDone, untilQuiet } from './connect-listeners.js';
export { createDropIn, type DropIn, type DropInOptions } from './drop-in.js';
export { deliver } from './deliver.js';
export { SetUpLog } from './set-up-log.js';
export { guard, refuse, type GuardRules } from './guard.js';
export { isCertificateError, isSocketError, TCP_KEEPALIVE_MS, untilAborted } from './network.js';
export { cleanUrl, configSource, invalidTarget, type ConfigSource, type Target } from './target.js';
