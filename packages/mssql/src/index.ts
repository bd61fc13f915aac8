export type { MssqlConfig, MssqlTarget } from './config-types.js';
export { mssqlDriver, type MssqlDriver } from './driver.js';
export type { MssqlConnection } from './handle.js';
export { typed, type TypedValue } from './parameters.js';
