import { libraryBuild } from '../../tsup.base.js';

export default libraryBuild([
  'src/index.ts',
  'src/compat/index.ts',
  'src/compat/promise.ts',
  'src/register.ts',
]);
