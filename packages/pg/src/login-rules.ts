// libpq's `channel_binding` and `require_auth`, which pg reads from a URL and then ignores.
import { invalidTarget } from '@pool/core/adapter';
import { TLSSocket } from 'node:tls';
import type { Client } from 'pg';

export interface LoginOptions {
  channel_binding?: string;
  require_auth?: string;
}

export interface LoginRules {
  readonly methods: ReadonlySet<string>;
  readonly channelBinding: boolean;
}

const SCRAM = 'scram-sha-256';
const METHODS = ['password', 'md5', 'gss', 'sspi', SCRAM, 'oauth', 'none'];

const invalid = (problem: string) => invalidTarget('pgDriver', problem);

/** `undefined` if the server may ask for any kind of login. */
export function loginRules(config: LoginOptions): LoginRules | undefined {
  const binding = (config.channel_binding || process.env.PGCHANNELBINDING || 'prefer').trim().toLowerCase();
  if (!['require', 'prefer', 'disable'].includes(binding))
    throw invalid('channel_binding must be one of require, prefer, disable.');
  const channelBinding = binding === 'require';
  const list = (config.require_auth || process.env.PGREQUIREAUTH || '').trim().toLowerCase();
  if (list === '') return channelBinding ? { methods: new Set(METHODS), channelBinding } : undefined;

  const entries = list.split(/\s*,\s*/);
  const excludes = list.startsWith('!');
  const named = entries.map((entry) => entry.replace(/^!/, ''));
  if (named.some((name) => !METHODS.includes(name)) || entries.some((e) => e.startsWith('!') !== excludes))
    throw invalid(`require_auth must list some of ${METHODS.join(', ')}, all with a "!" or all without.`);
  return {
    methods: new Set(METHODS.filter((method) => named.includes(method) !== excludes)),
    channelBinding,
  };
}

/**
 * Calls `refuse` as soon as the server asks for a login that the rules forbid. That is before pg's own
 * listener answers, so a `refuse` that destroys the socket keeps the password from being sent.
 */
export function enforceRules(client: Client, rules: LoginRules, refuse: (error: Error) => void): void {
  if (rules.channelBinding && !('enableChannelBinding' in client))
    throw invalid('channel_binding=require needs pg 8.14 or newer. Upgrade pg, or remove the parameter.');

  const check = (method: string, bound = false) => {
    const asked = method === 'none' ? 'did not complete an authentication' : `asked for "${method}"`;
    if (!rules.methods.has(method)) refuse(invalid(`the server ${asked}, which require_auth forbids.`));
    else if (rules.channelBinding && !bound)
      refuse(invalid(`channel_binding=require, but the server ${asked} without channel binding.`));
  };
  let authenticated = false;
  const sendsPassword = (method: string) => () => {
    check(method);
    authenticated = true;
  };
  client.connection
    .prependListener('authenticationCleartextPassword', sendsPassword('password'))
    .prependListener('authenticationMD5Password', sendsPassword('md5'))
    .prependListener('authenticationSASL', ({ mechanisms }: { mechanisms: string[] }) => {
      check(
        SCRAM,
        client.connection.stream instanceof TLSSocket && mechanisms.includes('SCRAM-SHA-256-PLUS'),
      );
    })
    // Only SCRAM's last message, which pg verifies, proves that the server knows the password.
    .prependListener('authenticationSASLFinal', () => (authenticated = true))
    .prependOnceListener('readyForQuery', () => authenticated || check('none'));
}
