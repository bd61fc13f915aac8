// Words of standard SQL. They feed hints only.

/** A list from words separated by white space. */
export function words(list: string): string[] {
  return list.trim().split(/\s+/);
}

/** Keywords and type names that stand before a parenthesis without calling anything. */
export const SYNTAX_WORDS = words(`
  all and any array as between by case conflict cube distinct else except exists filter from group grouping
  having in intersect is join lateral like limit not offset on or over returning rollup row select set sets
  some then top union using values when where with
  binary bit char character datetime decimal float numeric nvarchar time timestamp timestamptz varbinary
  varchar varying`);

/** Functions that are built into most SQL databases and change nothing. */
export const STANDARD_FUNCTIONS = words(`
  abs avg cast ceiling coalesce concat concat_ws convert count cume_dist current_timestamp dense_rank exp
  first_value floor greatest lag last_value lead least left log lower ltrim max min ntile nullif
  percent_rank power rank replace reverse right round row_number rtrim sign sqrt substring sum trim upper`);

/** After one of these, a name with a parenthesis is a table with its columns. */
export const BEFORE_COLUMN_LIST = new Set(words('into as with recursive insert table references'));

/** Words that make a query write or take row locks. */
export const WRITE_WORDS = new Set(words('insert update delete merge share'));

export const QUERY_COMMANDS = new Set(words('select with values table ('));
export const WRITE_COMMANDS = new Set(words('insert update delete merge replace'));

/** All that may follow the first word of a statement that only opens or ends a transaction. */
export const TRANSACTION_WORDS = new Set(
  words(`transaction tran work isolation level serializable repeatable read committed uncommitted write only
    not deferrable with consistent snapshot deferred immediate exclusive ,`),
);

/** After SET, these limit it to one transaction. */
export const LOCAL_SET_WORDS = new Set(words('local transaction constraints'));

/** The words that stand before TEMPORARY where it makes a temporary object. */
export const BEFORE_TEMPORARY = new Set(words('create local global replace into'));
