export { instrumentPool, type Instrumentable, type InstrumentOptions } from './instrument.js';
