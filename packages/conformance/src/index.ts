export { startFaultProxy, type Address, type FaultProxy, type ProxyTarget } from './fault-proxy.js';
export type { Harness, HiddenChange, Playground, SessionId, SessionState, SpareServer } from './harness.js';
export { memoryDriver, memoryHarness, MemoryServer, type MemoryConnection } from './memory-driver.js';
export { runConformance, type ConformancePlan, type TestFunction } from './run-conformance.js';
