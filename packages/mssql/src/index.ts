export type { MssqlConfig, MssqlTarget } from './config.js';
export { mssqlDriver, type MssqlDriver } from './driver.js';
export type { MssqlConnection } from './handle.js';
