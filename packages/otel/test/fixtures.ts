import { once } from 'node:events';
import { createServer } from 'node:http';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { createPool } from '@pool/core';
import { onTestFinished } from 'vitest';

export const memoryDriver = {
  name: 'memory',
  connect: async () => ({}),
  validate: async () => undefined,
  close: async () => undefined,
};

export function openPool(options, driver = memoryDriver) {
  const pool = createPool(driver, { name: 'main', ...options });
  onTestFinished(() => pool.close({ timeoutMs: 100 }));
  return pool;
}

/** The real SDK and Prometheus exporter, scraped over HTTP. */
export async function startPrometheus(options = {}) {
  const exporter = new PrometheusExporter({ preventServerStart: true, ...options });
  const meterProvider = new MeterProvider({ readers: [exporter] });
  const server = createServer((request, response) => exporter.getMetricsRequestHandler(request, response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());

  const text = async () => (await fetch(`http://127.0.0.1:${server.address().port}/metrics`)).text();
  /** One pool's samples, keyed by the short metric name and the values of its other labels. */
  async function scrape(pool = 'main') {
    const samples = {};
    for (const [, name, labels, value] of (await text()).matchAll(/^(\w+)\{(.*)\} (\S+)$/gm)) {
      if (!new RegExp(`(pool|cluster)_name="${pool}"`).test(labels)) continue;
      const others = [...labels.matchAll(/(?:state|reason|role|error_type|\ble)="(.*?)"/g)].map(
        (match) => match[1],
      );
      samples[[name.replace('db_client_connection_', ''), ...others].join(' ')] = Number(value);
    }
    return samples;
  }
  return { meterProvider, text, scrape };
}
