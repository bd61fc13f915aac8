import { describe, expect, test, vi } from 'vitest';
import { open, ownServer, scalar } from './fixtures.js';

async function connect(options) {
  const server = await ownServer({ tls: true });
  return { server, pool: open({}, { connectionString: server.url, options: options(server) }) };
}

describe.each([true, 'strict'])('encrypt: %s', (encrypt) => {
  test('connects with the right authority, and recovers from a restart in mid-query', async () => {
    const { server, pool } = await connect(({ ca }) => ({ encrypt, cryptoCredentialsDetails: { ca } }));
    expect(await scalar(pool, 'select 1')).toBe(1);
    const before = server.requestCount();
    const cutOff = expect(pool.use((lease) => lease.query("waitfor delay '00:01'"))).rejects.toThrow();
    await vi.waitFor(() => expect(server.requestCount()).toBeGreaterThan(before), 10_000);
    await server.restart();
    await cutOff;
    expect(await scalar(pool, 'select 2')).toBe(2);
  });

  test.each([
    ['an unknown authority', () => ({}), /certificate/],
    ['another name', (ca) => ({ cryptoCredentialsDetails: { ca }, serverName: 'other.example' }), /altnames/],
  ])('refuses %s at once', async (_, options, message) => {
    const { pool } = await connect(({ ca }) => ({ encrypt, ...options(ca) }));
    await expect(pool.query('select 1')).rejects.toMatchObject({
      code: 'POOL_CONNECT_FAILED',
      message: expect.stringMatching(message),
    });
  });
});

test('trustServerCertificate accepts an unknown authority', async () => {
  const { pool } = await connect(() => ({ trustServerCertificate: true }));
  expect(await scalar(pool, 'select 1')).toBe(1);
});

test('encrypt: false fails at once on a server that requires TLS', async () => {
  const { pool } = await connect(() => ({ encrypt: false }));
  await expect(pool.query('select 1')).rejects.toMatchObject({ cause: { code: 'EENCRYPT' } });
});
