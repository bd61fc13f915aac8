export { startFaultProxy, type Address, type FaultProxy } from './fault-proxy.js';
