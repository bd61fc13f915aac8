import { inspect } from 'node:util';
import { describe, expect, test, vi } from 'vitest';
import {
  cleanUrl,
  configSource,
  isCertificateError,
  isSocketError,
  untilAborted,
} from '../src/adapter/index.js';

const clean = (text) => cleanUrl('db', text, ['postgres', 'postgresql']);

describe('cleanUrl', () => {
  test.each([
    [' "postgres://app:pw@db:5432/shop"\r\n', 'postgres://app:pw@db:5432/shop'],
    ["'PostgreSQL://db/shop'", 'postgres://db/shop'],
    ['postgres://app:p@ss:w@db/shop', 'postgres://app:p%40ss%3Aw@db/shop'],
    ['postgres://app:a%2Fb@[::1]/shop', 'postgres://app:a%2Fb@[::1]/shop'],
    ['postgres://app@/shop?host=/run/db', 'postgres://app@localhost/shop?host=/run/db'],
    ['postgres://db/shop?user=app@corp&a=1&a=1', 'postgres://db/shop?user=app@corp&a=1&a=1'],
  ])('reads %j', (text, href) => {
    expect(clean(text).href).toBe(href);
  });

  test.each([
    ['mysql://app:hunter2@db/shop', /must start with postgres:\/\//],
    ['app:hunter2@db/shop', /must start with/],
    ['postgres://app:hunter2@db:port/shop', /host and port/],
    ['postgres://app:hunter2/x@db/shop', /Percent-encode/],
    ['postgres://app:12/hunter2@db/shop', /ambiguous/],
    ['postgres://app:12#hunter2@db/shop', /ambiguous/],
    ['postgres://app:12?hunter2@db/shop', /ambiguous/],
    ['postgres://app:x@hunter2?y@db/shop', /ambiguous/],
    ['postgres://app:hunter2%zz@db/shop', /escape/],
    ['postgres://app:hunter2@a,b/shop', /failover/],
    ['postgres://app:hunter2@a:5432,b:5432/shop', /failover/],
    ['postgres://db/shop?password=hunter2&password=b', /two different/],
  ])('refuses %j without quoting it', async (text, message) => {
    const error = await Promise.resolve(text)
      .then(clean)
      .catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'POOL_INVALID_OPTION', message: expect.stringMatching(message) });
    expect(inspect(error)).not.toContain('hunter2');
  });
});

describe('configSource', () => {
  const source = (target) => configSource('db', target, (given) => given);

  test.each([
    [' "db://a" ', 'db://a'],
    [new URL('db://a'), 'db://a'],
    [{ host: 'a' }, { host: 'a' }],
  ])('takes %j', async (target, resolved) => {
    expect([source(target).refreshes, await source(target).get()]).toEqual([false, resolved]);
  });

  test('calls a function before every connect, and not earlier', async () => {
    let calls = 0;
    const rotating = source(async () => ({ password: ++calls }));
    expect([calls, rotating.refreshes]).toEqual([0, true]);
    expect([await rotating.get(), await rotating.get()]).toEqual([{ password: 1 }, { password: 2 }]);
  });

  test.each([undefined, null, '', ' "" '])('says that %j is unset, from a function too', async (target) => {
    expect(() => source(target)).toThrow(/unset or empty/);
    await expect(source(() => target).get()).rejects.toMatchObject({ code: 'POOL_INVALID_OPTION' });
  });

  test.each([[5432], [['db://a']], [Promise.resolve('db://a')]])('refuses %o', (target) => {
    expect(() => source(target)).toThrow(/expected a URL/);
  });
});

describe('reaching the target', () => {
  test.each([
    ['ECONNRESET', true, false],
    ['DEPTH_ZERO_SELF_SIGNED_CERT', false, true],
    ['UNABLE_TO_VERIFY_LEAF_SIGNATURE', false, true],
    ['23505', false, false],
  ])('%s: socket error %s, certificate error %s', (code, socket, certificate) => {
    expect([isSocketError({ code }), isCertificateError({ code })]).toEqual([socket, certificate]);
  });

  test('untilAborted destroys on failure and on abort, and not after success', async () => {
    const destroy = vi.fn();
    const controller = new AbortController();
    const attempt = (work) => untilAborted(controller.signal, destroy, work);
    expect(await attempt(async () => 1)).toBe(1);
    await expect(attempt(() => Promise.reject('failed'))).rejects.toBe('failed');
    attempt(() => new Promise(() => {}));
    controller.abort('why');
    expect(destroy).toHaveBeenCalledTimes(2);
    await expect(attempt(async () => 1)).rejects.toBe('why');
  });
});
