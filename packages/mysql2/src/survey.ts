import type { OpaqueRelation } from '@pool/core';
import type { Session } from './session.js';

const VIEWS =
  'select table_name, view_definition from information_schema.views where table_schema = database()';
/** In a stored definition, only a stored function has its name in quotes. Without SHOW VIEW, the text is empty. */
const MAY_RUN_CODE = /^$|`\(|\b(get_lock|last_insert_id)\(/i;

/** The views that may change the session. The server reports what a trigger changes, but not what a read does. */
export async function survey(session: Session): Promise<OpaqueRelation[]> {
  const plain = new Map((await session.run(VIEWS)) as [string, string | null][]);
  const opaque: OpaqueRelation[] = [];
  const take = (matches: (definition: string) => boolean) => {
    for (const [name, definition] of plain) {
      if (matches(definition ?? '') && plain.delete(name)) opaque.push({ name, writesOnly: false });
    }
  };
  take((definition) => MAY_RUN_CODE.test(definition));
  // The list grows meanwhile, and so takes in views on those views.
  for (const { name } of opaque) take((definition) => definition.includes(`\`${name}\``));
  return opaque;
}
