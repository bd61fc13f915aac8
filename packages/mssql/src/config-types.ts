import type mssql from 'mssql';

/** mssql's config, with the keys that it reads but does not declare. */
export interface MssqlConfig extends mssql.config {
  encrypt?: boolean | 'strict' | undefined;
  trustServerCertificate?: boolean | undefined;
  timeout?: number | undefined;
  authentication_type?: string | undefined;
  clientId?: string | undefined;
  clientSecret?: string | undefined;
  tenantId?: string | undefined;
  token?: string | undefined;
  msiEndpoint?: string | undefined;
  msiSecret?: string | undefined;
}

/** A config, or a URL or ADO string with further settings beside it, which win. */
export type MssqlTarget = MssqlConfig | (Partial<MssqlConfig> & { connectionString: string | undefined });
