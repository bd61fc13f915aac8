export { pgDriver, type PgDriver } from './driver.js';
export { listen, type ListenOptions, type Subscription } from './listen.js';
