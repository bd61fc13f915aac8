import { errorField } from '../errors.js';

/** Idle time before TCP probes a peer. The system default, about two hours, outlasts every NAT. */
export const TCP_KEEPALIVE_MS = 10_000;

const SOCKET_CODES = new Set([
  'ECONNRESET',
  'ECONNABORTED',
  'EPIPE',
  'ETIMEDOUT',
  'EHOSTUNREACH',
  'ENETUNREACH',
  'ENETDOWN',
]);
const CERTIFICATE_CODES = /CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$|^ERR_(SSL|OSSL)_/;

export function isSocketError(error: unknown): boolean {
  return SOCKET_CODES.has(errorField(error, 'code') ?? '');
}

/** True for Node's errors about a certificate or TLS settings. */
export function isCertificateError(error: unknown): boolean {
  return CERTIFICATE_CODES.test(errorField(error, 'code') ?? '');
}

/** Runs `work`, and calls `destroy` if it fails or `signal` aborts first. No driver's own close does that. */
export async function untilAborted<T>(
  signal: AbortSignal,
  destroy: () => void,
  work: () => Promise<T>,
): Promise<T> {
  signal.addEventListener('abort', destroy);
  try {
    signal.throwIfAborted();
    return await work();
  } catch (error) {
    destroy();
    throw error;
  } finally {
    signal.removeEventListener('abort', destroy);
  }
}
