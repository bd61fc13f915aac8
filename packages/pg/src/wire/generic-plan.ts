/** A node of `EXPLAIN (FORMAT JSON)`. */
export interface PlanNode {
  'Node Type': string;
  'Total Cost': number;
  'Relation Name'?: string;
  'Index Name'?: string;
  'Index Cond'?: string;
  'Recheck Cond'?: string;
  'Subplans Removed'?: number;
  Filter?: string;
  Plans?: PlanNode[];
}

/** The planner's cost of reading a table of a few pages. */
const SMALL_TABLE_COST = 50;
/** Nodes that read all of their input before they give a row. */
const BLOCKING = new Set(['Sort', 'Incremental Sort', 'Aggregate', 'WindowAgg', 'Bitmap Heap Scan']);

function nodesOf(node: PlanNode): PlanNode[] {
  return [node, ...(node.Plans ?? []).flatMap(nodesOf)];
}

/**
 * PostgreSQL runs a prepared statement on one generic plan, which skewed data can make a thousand
 * times slower than a plan made for the values. True only for plans where that cannot happen.
 */
export function suitsEveryValue(root: PlanNode, uniqueKeys: Map<string, number>, text: string): boolean {
  const nodes = nodesOf(root);
  if (nodes.some((node) => node['Subplans Removed'])) return false;
  const scans = nodes.filter(
    (node) => node['Relation Name'] !== undefined && node['Node Type'] !== 'ModifyTable',
  );
  if (scans.every((scan) => readsFewRows(scan, uniqueKeys))) return true;

  // One index range, all of which is wanted: no other plan could read much less.
  const [scan] = scans;
  if (scans.length > 1 || scan?.Filter !== undefined || !(scan?.['Index Cond'] ?? scan?.['Recheck Cond']))
    return false;
  const wantsPart = nodes.some((node) => node['Node Type'] === 'Limit') || /\b(min|max)\b/i.test(text);
  return !wantsPart || !nodes.some((node) => BLOCKING.has(node['Node Type']));
}

function readsFewRows(scan: PlanNode, uniqueKeys: Map<string, number>): boolean {
  if (scan['Node Type'] === 'Seq Scan') return scan['Total Cost'] <= SMALL_TABLE_COST;
  const equalities = scan['Index Cond']?.match(/ = /g)?.length;
  return equalities !== undefined && equalities === uniqueKeys.get(scan['Index Name'] ?? '');
}
