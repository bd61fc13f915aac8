import pg from 'pg';
import { quantile } from '../metrics.js';
import { CONNECTIONS } from '../scenario.js';

const TRIPS = 200;

async function roundTripMs(url: string, connections: number): Promise<number> {
  const clients = Array.from({ length: connections }, () => new pg.Client(url));
  await Promise.all(clients.map((client) => client.connect()));
  const times: number[] = [];
  await Promise.all(
    clients.map(async (client) => {
      for (let trip = 0; trip < TRIPS; trip++) {
        const startedAt = performance.now();
        await client.query('');
        times.push(performance.now() - startedAt);
      }
      await client.end();
    }),
  );
  return quantile(times, 0.5);
}

/** Times PostgreSQL's empty query with and without the delaying proxy. */
export async function describeLink(direct: string, delayed: string): Promise<string> {
  const ms = async (url: string, connections: number) =>
    `${(await roundTripMs(url, connections)).toFixed(2)} ms`;
  await roundTripMs(delayed, CONNECTIONS); // warms up the proxy and this process
  return (
    `Median round trip of an empty query: ${await ms(direct, 1)} on loopback; through the 1 ms proxy, ` +
    `${await ms(delayed, 1)} alone and ${await ms(delayed, CONNECTIONS)} with ${CONNECTIONS} connections busy.`
  );
}
