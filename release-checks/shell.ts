import { exec } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';

export const root = resolve(import.meta.dirname, '..');

// Without the variables of the npm script that runs these checks, which would tie npm to this checkout.
const cleanEnv = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_/.test(name)));

/** Gives the command's output. A failure shows it too. */
export async function run(command, cwd = root, env = {}) {
  try {
    const { stdout } = await promisify(exec)(command, {
      cwd,
      env: { ...cleanEnv, ...env },
      maxBuffer: 2 ** 26,
    });
    return stdout.trim();
  } catch (error) {
    throw new Error(`${command}\n${error.stdout}\n${error.stderr}`, { cause: error });
  }
}

export const tool = (name) => resolve(root, 'node_modules/.bin', name);
