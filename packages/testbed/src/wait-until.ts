import { setTimeout as sleep } from 'node:timers/promises';

const PATIENCE_MS = 60_000;

export async function waitUntil(what: string, holds: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`Waited ${PATIENCE_MS} ms in vain until ${what}`);
    await sleep(25);
  }
}
