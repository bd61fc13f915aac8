import { execFileSync } from 'node:child_process';

export interface Account {
  uid: number;
  gid: number;
}

export const isRoot = process.getuid?.() === 0;

const idOfNobody = (flag: string) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));

/** Who runs the programs that refuse root. Undefined means the current user. */
export const unprivileged: Account | undefined = isRoot
  ? { uid: idOfNobody('-u'), gid: idOfNobody('-g') }
  : undefined;
