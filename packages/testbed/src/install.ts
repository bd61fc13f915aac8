// Installs servers ahead of the tests: tsx packages/testbed/src/install.ts postgres mysql
import { dataTemplate } from './mysql.js';
import { PROGRAM_NAMES, serverProgram, type ProgramName } from './programs.js';

const names = process.argv.slice(2) as ProgramName[];
if (names.length === 0 || names.some((name) => !PROGRAM_NAMES.includes(name))) {
  console.error(`Name one or more of: ${PROGRAM_NAMES.join(', ')}`);
  process.exit(2);
}

for (const name of names) {
  const program = await serverProgram(name);
  if (name === 'mysql' || name === 'mariadb') await dataTemplate(name, program);
  console.log(`${name}: ${program}`);
}
