// `node --import @pool/mysql2/register` makes every `createPool()` of mysql2 in the process give a drop-in pool.
// It is published as CommonJS alone: an ES module's view of mysql2 is fixed when it is first imported.
import { patchEveryCopy } from '@pool/core/adapter';
import { createPool, createPoolPromise } from './compat/callback-pool.js';

patchEveryCopy('mysql2/index.js', (copy) => Object.assign(copy as object, { createPool }));
patchEveryCopy('mysql2/promise.js', (copy) =>
  Object.assign(copy as object, { createPool: createPoolPromise }),
);
