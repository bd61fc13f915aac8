import pg from 'pg';
import { Pool } from './pool.js';

export type * from 'pg';
// By name, because the CommonJS build of `export *` cannot replace a member.
export {
  Client,
  Connection,
  DatabaseError,
  defaults,
  escapeIdentifier,
  escapeLiteral,
  Query,
  Result,
  TypeOverrides,
  types,
} from 'pg';
export { utils } from '../internals.js';
export type { PoolConfig } from './options.js';
export { Pool };

/** pg-native has a pool of its own, which libraries would switch to unnoticed. */
export const native = null;

const standIn: Omit<typeof pg, 'Pool' | 'native'> & { Pool: typeof Pool; native: null } = {
  ...pg,
  Pool,
  native,
};
export default standIn;
