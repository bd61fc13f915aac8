import { idFor, PROJECTS, TASKS, TENANTS } from '../dataset.js';

export const LIST_LENGTH = 20;

export interface AppRequest {
  method: 'GET' | 'POST';
  path: string;
  tenant: number;
  /** Text that the right answer has. */
  expected: string;
}

/** Of ten requests, five look a task up, two list a project's tasks, two join, and one writes. */
export function requestFor(n: number): AppRequest {
  const task = idFor(n, TASKS);
  const project = ((task - 1) % PROJECTS) + 1;
  const tenant = task % TENANTS;
  const get = (path: string, expected: string): AppRequest => ({ method: 'GET', path, tenant, expected });
  const kind = n % 10;
  if (kind % 2 === 0) return get(`/task/${task}`, `"task${task}"`);
  if (kind === 1 || kind === 5)
    return get(`/list/${project}`, `"task${project + (LIST_LENGTH - 1) * PROJECTS}"`);
  if (kind === 3 || kind === 7) return get(`/detail/${task}`, `"project${project}"`);
  return { method: 'POST', path: `/comment/${task}`, tenant, expected: '"comments":' };
}
