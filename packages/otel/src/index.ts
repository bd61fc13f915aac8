export { instrumentCluster } from './cluster.js';
export { instrumentPool, type Instrumentable, type InstrumentOptions } from './instrument.js';
