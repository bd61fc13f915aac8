import { createPool } from '@pool/core';
import { Load } from './load.js';
import { startPglite } from './pglite.js';
import { behindProxy } from './proxied-driver.js';
import { scenes } from './scenes.js';
import { View } from './view.js';

async function demo(url: string | undefined): Promise<void> {
  console.log(
    url ? 'Using DATABASE_URL. Nothing is written.' : 'No DATABASE_URL: starting an embedded PGlite...',
  );
  const route = await behindProxy(url || (await startPglite()));
  await using proxy = route.proxy;
  // PGlite's clients all share one session, in which their prepared statements would collide.
  const pool = createPool(route.driver, {
    name: 'demo',
    allowSuspension: true,
    statementCache: Boolean(url),
  });
  const load = new Load(pool);
  try {
    await pool.ready();
    using view = new View(pool, load);
    for (const scene of scenes) {
      await scene({ pool, proxy, load, view });
      if (load.firstFailure !== undefined) break;
    }
  } finally {
    await Promise.all([load.stop(), pool.close({ timeoutMs: 5000 })]);
  }

  const lost = load.asked - load.answered;
  console.log(`\n${load.asked} calls, ${load.answered} answered, ${lost} lost.`);
  if (lost > 0) throw load.firstFailure;
}

await demo(process.env.DATABASE_URL?.trim()).catch((error: unknown) => {
  console.error(`The demo failed. ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
});
