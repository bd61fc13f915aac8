export type { Mysql2Config } from './config.js';
export { mysql2Driver, type Mysql2Driver } from './driver.js';
