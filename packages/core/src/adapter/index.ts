// What more than one adapter needs. Applications import '@pool/core'.
export { errorField, ignore } from '../errors.js';
export { standardDialect } from '../sql/dialect.js';
export { hintsOf } from '../sql/hints.js';
export { scan, type TokenType } from '../sql/scan.js';
export { isOneQuery, isPlainRead } from '../sql/statement.js';
export { words } from '../sql/vocabulary.js';
export { detached, inCallerContext } from '../time/context.js';
export { listenersDone, untilQuiet } from './connect-listeners.js';
export { createDropIn, type DropIn, type DropInOptions, type DropInPoolOptions } from '../compat/drop-in.js';
export { patchEveryCopy } from '../compat/every-copy.js';
export type { LazyBorrow } from '../compat/lazy-borrow.js';
export type { LazyBorrows, LazyOption, OpenLazily } from '../compat/lazy-borrows.js';
export { onAssign } from '../compat/on-assign.js';
export { queryOnClient } from '../compat/on-client.js';
export { mapErrors } from '../compat/stock-errors.js';
export { snapshot } from '../session/values.js';
export { deliver } from './deliver.js';
export { allowQuickWrite, guard, refuse, type GuardRules } from './guard.js';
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
