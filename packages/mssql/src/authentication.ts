import type { MssqlConfig } from './config-types.js';
import type { Settings } from './connection-string.js';
import { canonical, invalid, toBoolean } from './setting-values.js';

/** The end of tedious's name for each type, by the end of Microsoft's or of tedious's own. */
const AZURE_TYPES = new Map(
  Object.entries({
    default: 'default',
    password: 'password',
    accesstoken: 'access-token',
    managedidentity: 'msi-vm',
    msi: 'msi-vm',
    msivm: 'msi-vm',
    msiappservice: 'msi-app-service',
    serviceprincipal: 'service-principal-secret',
    serviceprincipalsecret: 'service-principal-secret',
  }),
);
const REQUIRED: Partial<Record<string, (keyof MssqlConfig)[]>> = {
  password: ['user', 'password', 'clientId'],
  'access-token': ['token'],
  'service-principal-secret': ['clientId', 'clientSecret', 'tenantId'],
};

/** Sets the login type of a connection string. mssql turns those that it does not know into SQL logins. */
export function applyAuthentication(config: MssqlConfig, settings: Settings): void {
  const method = canonical(settings.get('authentication') ?? '');
  if (['', 'default', 'sqlpassword', 'ntlm'].includes(method)) return applyLogin(config, settings, method);

  const name = /^(?:azure)?activedirectory(.+)$/.exec(method)?.[1] ?? '';
  const type = name === 'integrated' ? integratedType(config) : AZURE_TYPES.get(name);
  if (type === undefined) {
    throw invalid(
      'this Authentication is not supported. Use Sql Password, NTLM, or Active Directory Default, Password, ' +
        'Managed Identity or Service Principal; for any other, pass a token-credential in a config object.',
    );
  }
  if (config.domain !== undefined) throw invalid('a domain asks for NTLM, but Authentication names Azure.');
  // Microsoft's strings carry an application's id and secret as the user and password.
  if (type !== 'password' && config.user !== undefined) config.clientId ??= config.user;
  if (type === 'service-principal-secret') config.clientSecret ??= config.password;
  const missing = REQUIRED[type]?.filter((key) => config[key] === undefined) ?? [];
  if (missing.length > 0) throw invalid(`this Authentication also needs ${missing.join(' and ')}.`);
  config.authentication_type = `azure-active-directory-${type}`;
}

/** mssql's meaning of "Active Directory Integrated": whatever the other settings suffice for. */
function integratedType({ token, clientSecret, msiEndpoint, msiSecret }: MssqlConfig): string {
  if (token !== undefined) return 'access-token';
  if (clientSecret !== undefined) return 'service-principal-secret';
  if (msiEndpoint === undefined) return 'default';
  return msiSecret === undefined ? 'msi-vm' : 'msi-app-service';
}

function applyLogin(config: MssqlConfig, settings: Settings, method: string): void {
  const [, domain, user] = /^(.+)\\(.+)$/.exec(config.user ?? '') ?? [];
  if (domain !== undefined) Object.assign(config, { domain, user });
  const integrated = settings.get('integratedsecurity') ?? 'false';
  const windows =
    method === 'ntlm' || canonical(integrated) === 'sspi' || toBoolean('Integrated Security', integrated);
  if (windows && config.domain === undefined)
    throw invalid(
      'a Windows login needs User Id=DOMAIN\\name and a password: tedious has no single sign-on.',
    );
}
