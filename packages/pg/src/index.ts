export { pgDriver, type PgDriver } from './driver.js';
