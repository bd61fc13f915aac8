const WORTH_IT_BYTES = 512;

/**
 * The fields of a DataRow's body, or `undefined` to leave it to pg. pg crosses into native code for each
 * field, which is most of what a row costs. A small ASCII row needs that only once.
 */
export function decodeRow(bytes: Buffer, start: number, end: number): (string | null)[] | undefined {
  // A field may keep its row's text alive, so the row must be small.
  if (end - start > WORTH_IT_BYTES) return undefined;
  const text = bytes.toString('latin1', start, end);
  const fields = new Array<string | null>((text.charCodeAt(0) << 8) | text.charCodeAt(1));
  let seen = 0;
  for (let field = 0, at = 2; field < fields.length; field++) {
    const isNull = text.charCodeAt(at) !== 0;
    const from = at + 4;
    const to = isNull ? from : from + ((text.charCodeAt(at + 2) << 8) | text.charCodeAt(at + 3));
    for (at = from; at < to; at++) seen |= bytes[start + at] ?? 0;
    fields[field] = isNull
      ? null
      : seen < 0x80
        ? text.slice(from, to)
        : bytes.toString('utf8', start + from, start + to);
    seen = 0;
  }
  return fields;
}
