import { invalidTarget } from '@pool/core/adapter';

export function invalid(problem: string): Error {
  return invalidTarget('mssql', problem);
}

/** A name or keyword without the case, spaces and separators in which clients differ. */
export function canonical(text: string): string {
  return text.toLowerCase().replace(/[\s_-]/g, '');
}

/** mssql reads any word that it does not know as true, which for some settings is the unsafe way. */
export function toBoolean(name: string, value: unknown): boolean {
  const word = canonical(String(value));
  if (['true', 'yes', '1'].includes(word)) return true;
  if (['false', 'no', '0'].includes(word)) return false;
  throw invalid(`${name} must be true or false.`);
}

export function toEncrypt(value: unknown): boolean | 'strict' {
  const word = canonical(String(value));
  if (word === 'strict') return word;
  if (word === 'mandatory' || word === 'optional') return word === 'mandatory';
  return word !== 'disable' && toBoolean('encrypt, unless it is strict,', word);
}

export function toInteger(name: string, value: unknown, least = 0, most = 2 ** 31 - 1): number {
  const number = /^\s*\d+\s*$/.test(String(value)) ? Number(value) : NaN;
  if (number >= least && number <= most) return number;
  throw invalid(`${name} must be a whole number from ${least} to ${most}.`);
}
