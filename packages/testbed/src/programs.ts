import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { isRoot, unprivileged, type Account } from './account.js';
import { buildOnce, CACHE, exclusively, isBuilt } from './cache.js';
import { run, succeeds } from './run.js';

interface Recipe {
  program: string;
  /** What `--version` prints. It tells MySQL from MariaDB, which also installs a `mysqld`. */
  version: RegExp;
  /** Programs that must lie beside it. */
  siblings?: string[];
  account?: Account;
  conda?: string;
  /** Where a conda install goes. Default: the recipe's name. */
  folder?: string;
  debian?: string[];
}

/** A major version, such as 18, which comes from conda-forge unless it is installed. Default: any. */
const POSTGRES_VERSION = process.env.POSTGRES_VERSION?.trim() ?? '';
if (!/^\d*$/.test(POSTGRES_VERSION)) throw new Error('POSTGRES_VERSION must be a major version, such as 18');

const RECIPES = {
  postgres: {
    program: 'postgres',
    version: new RegExp(`PostgreSQL\\) ${POSTGRES_VERSION}`),
    siblings: ['initdb', 'pg_basebackup'],
    account: unprivileged,
    ...(POSTGRES_VERSION
      ? { conda: `postgresql=${POSTGRES_VERSION}`, folder: `postgres-${POSTGRES_VERSION}` }
      : { conda: 'postgresql', debian: ['postgresql'] }),
  },
  mysql: { program: 'mysqld', version: /Ver 8\.4\./, conda: 'mysql-server=8.4' },
  mariadb: {
    program: 'mariadbd',
    version: /MariaDB/,
    debian: ['mariadb-server-core', 'mariadb-client-core'],
  },
  pgbouncer: { program: 'pgbouncer', version: /PgBouncer/, account: unprivileged, debian: ['pgbouncer'] },
  pgpool: { program: 'pgpool', version: /pgpool-II/, account: unprivileged, debian: ['pgpool2'] },
} satisfies Record<string, Recipe>;

export type ProgramName = keyof typeof RECIPES;
export const PROGRAM_NAMES = Object.keys(RECIPES) as ProgramName[];

const DEBIAN_POSTGRES = '/usr/lib/postgresql';
const SERVICE_POLICY = '/usr/sbin/policy-rc.d';

/** The path of a server's program, which is installed first if need be. */
export async function serverProgram(name: ProgramName): Promise<string> {
  const recipe: Recipe = RECIPES[name];
  const { conda, debian } = recipe;
  const prefix = join(await installFolder(recipe), recipe.folder ?? name);
  const find = () => findProgram(recipe, [...systemFolders(), ...(isBuilt(prefix) ? [`${prefix}/bin`] : [])]);

  const installers: (() => Promise<void>)[] = [];
  if (conda) installers.push(() => installFromConda(conda, prefix));
  if (debian && isRoot) installers.push(() => installFromDebian(debian));

  const failures: string[] = [];
  let program = await find();
  for (const install of installers) {
    if (program) break;
    await install().catch((error: unknown) => failures.push(String(error)));
    program = await find();
  }
  if (program) return program;

  const remedies = [
    conda && `put micromamba on the PATH, so that conda-forge's ${conda} can be installed`,
    debian && `run "apt-get install ${debian.join(' ')}" as root`,
  ].filter(Boolean);
  const advice = `No ${name} server is installed. Put its ${recipe.program} on the PATH, or ${remedies.join(', or ')}.`;
  throw new Error([advice, ...failures].join('\n'));
}

/** A conda install cannot be moved, so it goes where the account that runs it can reach it. */
async function installFolder({ account }: Recipe): Promise<string> {
  const reachable = !account || (await succeeds(run('test', ['-x', dirname(CACHE)], account)));
  return reachable ? CACHE : '/var/cache/pool-testbed';
}

function systemFolders(): string[] {
  const versions = existsSync(DEBIAN_POSTGRES) ? readdirSync(DEBIAN_POSTGRES) : [];
  return [
    ...(process.env.PATH ?? '').split(delimiter),
    ...versions.sort((a, b) => Number(b) - Number(a)).map((version) => join(DEBIAN_POSTGRES, version, 'bin')),
    '/usr/sbin',
  ];
}

async function findProgram(recipe: Recipe, folders: string[]): Promise<string | undefined> {
  for (const candidate of folders.map((folder) => join(folder, recipe.program)).filter(existsSync)) {
    const program = realpathSync(candidate);
    if (recipe.siblings?.some((sibling) => !existsSync(join(dirname(program), sibling)))) continue;
    // Pgpool-II prints its version as an error.
    const version = await run('sh', ['-c', '"$0" --version 2>&1', program], recipe.account).catch(() => '');
    if (recipe.version.test(version)) return program;
  }
  return undefined;
}

function installFromConda(spec: string, prefix: string): Promise<void> {
  return buildOnce(prefix, async () => {
    console.error(`Installing ${spec} from conda-forge into ${prefix}`);
    await run('micromamba', ['create', '-y', '-p', prefix, '--override-channels', '-c', 'conda-forge', spec]);
    // A strict umask would lock the server's account out.
    await run('chmod', ['a+x', dirname(prefix)]);
    await run('chmod', ['-R', 'a+rX', prefix]);
  });
}

function installFromDebian(packages: string[]): Promise<void> {
  return exclusively(join(CACHE, 'apt'), async () => {
    console.error(`Installing ${packages.join(' and ')} with apt-get`);
    const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
    await run('apt-get', ['update'], { env });
    // Debian starts a service on install unless this script forbids it. An administrator's own one stands.
    const ownPolicy = !existsSync(SERVICE_POLICY);
    if (ownPolicy) await writeFile(SERVICE_POLICY, '#!/bin/sh\nexit 101\n', { mode: 0o755 });
    try {
      await run('apt-get', ['install', '-y', '--no-install-recommends', ...packages], { env });
    } finally {
      if (ownPolicy) await rm(SERVICE_POLICY);
    }
  });
}
