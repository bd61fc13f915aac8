/* eslint-disable @typescript-eslint/no-require-imports -- a CommonJS program */
const PgBoss = require('pg-boss');

async function main() {
  const boss = await new PgBoss(process.env.DATABASE_URL).start();
  await boss.createQueue('mail');
  await boss.send('mail', { to: 'ada' });
  const job = await new Promise((resolve) => boss.work('mail', async ([first]) => resolve(first)));
  const { acquired } = boss.getDb().pool.corePool.stats();
  await boss.stop();
  console.log(JSON.stringify({ data: job.data, pooled: acquired > 0 }));
}
void main();
