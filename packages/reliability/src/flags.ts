/** The names that a comma-separated flag picks, or all of `fallback` if it was not given. */
export function chosen<Name extends string>(
  flag: string,
  given: string | undefined,
  known: readonly Name[],
  fallback = known,
): readonly Name[] {
  const names = given?.split(',').map((name) => name.trim() as Name) ?? fallback;
  const unknown = names.find((name) => !known.includes(name));
  if (unknown !== undefined) throw new Error(`--${flag} takes ${known.join(', ')}; not "${unknown}".`);
  return names;
}

export function positiveInteger(flag: string, given: string): number {
  const value = Number(given);
  if (Number.isSafeInteger(value) && value > 0) return value;
  throw new Error(`--${flag} takes a whole number above 0, not "${given}".`);
}
