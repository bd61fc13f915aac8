// What more than one adapter needs. Applications import '@pool/core'.
export { errorField, ignore } from '../errors.js';
export { standardDialect } from '../sql/dialect.js';
export { hintsOf } from '../sql/hints.js';
export { scan, type TokenType } from '../sql/scan.js';
export { isPlainRead } from '../sql/statement.js';
export { words } from '../sql/vocabulary.js';
export { detached, inCallerContext } from '../time/context.js';
export { listenersDone, untilQuiet } from './connect-listeners.js';
export { createDropIn, type DropIn, type DropInOptions } from '../compat/drop-in.js';
export { deliver } from './deliver.js';
export { guard, refuse, type GuardRules } from './guard.js';
export { isCertificateError, isSocketError, TCP_KEEPALIVE_MS, untilAborted } from './network.js';
export {
  cleanUrl,
  configSource,
  ENCODING_ADVICE,
  invalidTarget,
  unquote,
  type ConfigSource,
  type Target,
} from './target.js';
