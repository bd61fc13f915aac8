declare module 'pg-types/lib/textParsers.js' {
  const textParsers: { init(register: (oid: number, parser: unknown) => void): void };
  export default textParsers;
}
