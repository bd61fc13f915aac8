/** A node of `EXPLAIN (FORMAT JSON)`. */
export interface PlanNode {
  'Node Type': string;
  'Relation Name'?: string;
  'Index Name'?: string;
  'Index Cond'?: string;
  Filter?: string;
  Plans?: PlanNode[];
}

/** Nodes that do little work if their input is a few rows. */
const FOR_FEW_ROWS = new Set([
  'Aggregate',
  'Limit',
  'LockRows',
  'ModifyTable',
  'Nested Loop',
  'Result',
  'Sort',
  'Subquery Scan',
  'Values Scan',
]);

export function nodesOf(node: PlanNode): PlanNode[] {
  return [node, ...(node.Plans ?? []).flatMap(nodesOf)];
}

/**
 * PostgreSQL runs a prepared statement on one generic plan, which skewed data, a long list or a table that
 * has grown can make a thousand times slower than a plan made for the values. True only where none can.
 */
export function suitsEveryValue(root: PlanNode, uniqueKeys: ReadonlyMap<string, number>): boolean {
  const isCheap = (node: PlanNode) => FOR_FEW_ROWS.has(node['Node Type']) || findsOneRow(node, uniqueKeys);
  return nodesOf(root).every(isCheap) || returnsAllItReads(root);
}

export function findsOneRow(scan: PlanNode, uniqueKeys: ReadonlyMap<string, number>): boolean {
  const condition = scan['Index Cond']?.replaceAll(/'[^']*'/g, '');
  if (condition === undefined || /\bANY\b/.test(condition)) return false;
  const columns = new Set(condition.split(' AND ').map((term) => /^\(+(.+?) = /.exec(term)?.[1]));
  return !columns.has(undefined) && columns.size === uniqueKeys.get(scan['Index Name'] ?? '');
}

/** One scan that throws no row away: no other plan could read much less. */
function returnsAllItReads(root: PlanNode): boolean {
  const nodes = nodesOf(root);
  if (nodes.some((node) => node.Filter !== undefined)) return false;
  // A bitmap is built in full before the first row, so it is no good under a limit.
  return /^(Limit,)?(Seq|Index|Index Only) Scan$|^Bitmap Heap Scan,Bitmap Index Scan$/.test(
    nodes.map((node) => node['Node Type']).join(),
  );
}
