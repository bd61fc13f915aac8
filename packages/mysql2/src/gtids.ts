// A position is `mysql:` and a GTID set, or `mariadb:` and the last GTID of each server in each domain.

type Range = readonly [first: bigint, last: bigint];

interface MariadbGtid {
  readonly domain: string;
  readonly server: string;
  readonly sequence: bigint;
}

export function mysqlPosition(gtidSet: string): string {
  return `mysql:${gtidSet.replace(/\s/g, '')}`;
}

/**
 * A replica logs a transaction before it commits it, so its log counts only as far as `replayed`. The log is
 * still needed: it alone remembers the last transaction of a former primary.
 */
export function mariadbPositions(serverId: string, logged: string, replayed: string) {
  const log = mariadbGtids(logged) ?? [];
  const done = mariadbGtids(replayed) ?? [];
  const isCommitted = ({ domain, server, sequence }: MariadbGtid) =>
    server === serverId || done.some((last) => last.domain === domain && last.sequence >= sequence);
  const format = (gtids: MariadbGtid[]) =>
    `mariadb:${[...new Set(gtids.map((gtid) => `${gtid.domain}-${gtid.server}-${gtid.sequence}`))].join()}`;
  return { written: format([...log, ...done]), applied: format([...log.filter(isCommitted), ...done]) };
}

export function includes(have: string, want: string): boolean {
  const prefix = have.slice(0, have.indexOf(':') + 1);
  if (prefix === '' || !want.startsWith(prefix)) return false;
  const compare = prefix === 'mysql:' ? includesOnMysql : includesOnMariadb;
  return compare(have.slice(prefix.length), want.slice(prefix.length));
}

/** The server merges ranges that touch, so a wanted range must lie within one. */
function includesOnMysql(have: string, want: string): boolean {
  const [held, wanted] = [mysqlRanges(have), mysqlRanges(want)];
  if (held === undefined || wanted === undefined) return false;
  return [...wanted].every(([source, ranges]) =>
    ranges.every(([first, last]) => held.get(source)?.some(([from, to]) => from <= first && last <= to)),
  );
}

/** A domain is replayed in order, so its last GTID stands for the rest. Its number alone does not: a failover reuses numbers. */
function includesOnMariadb(have: string, want: string): boolean {
  const [held, wanted] = [mariadbGtids(have), mariadbGtids(want)];
  if (held === undefined || wanted === undefined) return false;
  const newest = new Map<string, bigint>();
  for (const { domain, sequence } of wanted) {
    if (sequence > (newest.get(domain) ?? -1n)) newest.set(domain, sequence);
  }
  return wanted.every(
    ({ domain, server, sequence }) =>
      sequence !== newest.get(domain) ||
      held.some((gtid) => gtid.domain === domain && gtid.server === server && gtid.sequence >= sequence),
  );
}

/** Reads `uuid:1-5:7:tag:1-2,uuid:3`, in which a tag starts a numbering of its own. */
function mysqlRanges(text: string): Map<string, Range[]> | undefined {
  const sources = new Map<string, Range[]>();
  for (const entry of text === '' ? [] : text.split(',')) {
    const [uuid = '', ...parts] = entry.split(':');
    let ranges: Range[] | undefined;
    let tag = '';
    for (const part of parts) {
      const [, first, last] = /^(\d{1,19})(?:-(\d{1,19}))?$/.exec(part) ?? [];
      if (first === undefined) {
        [tag, ranges] = [part, undefined];
        continue;
      }
      ranges ??= sources.get(`${uuid}:${tag}`) ?? [];
      sources.set(`${uuid}:${tag}`, ranges);
      ranges.push([BigInt(first), BigInt(last ?? first)]);
    }
    if (ranges === undefined) return undefined;
  }
  return sources;
}

function mariadbGtids(text: string): MariadbGtid[] | undefined {
  const gtids: MariadbGtid[] = [];
  for (const entry of text === '' ? [] : text.split(',')) {
    const [, domain, server = '', sequence = ''] = /^(\d{1,10})-(\d{1,10})-(\d{1,20})$/.exec(entry) ?? [];
    if (domain === undefined) return undefined;
    gtids.push({ domain, server, sequence: BigInt(sequence) });
  }
  return gtids;
}
