import { Converter } from 'typedoc';
import { MarkdownPageEvent } from 'typedoc-plugin-markdown';

const PACKAGES = ['core', 'pg', 'mysql2', 'mssql', 'otel', 'conformance'];

// Sections that only repeat the signature above them. One that has a description stays.
const TYPES_AGAIN =
  /^#+ (?:Type )?Parameters\n\n\| (?![^\n]*Description)[^\n]*\n(?:\|.*\n)+\n?|^#+ (?:Returns|Inherited from|Implementation of|Overrides)\n\n.*\n(?:\n(?=[#*])|$(?!\n))/gm;

function compactPages(app) {
  app.converter.on(Converter.EVENT_RESOLVE_BEGIN, ({ project }) => {
    for (const module of project.children) module.name = module.name.replace('/src', '');
  });
  app.renderer.on(MarkdownPageEvent.END, (page) => {
    page.contents = page.contents
      .replace(TYPES_AGAIN, '')
      .replace(/^#+ Call Signature\n\n/gm, '')
      .replace(/^# (?=[a-z])/, '# @pool/');
  });
}

export default {
  name: 'API reference',
  entryPoints: PACKAGES.map((name) => `packages/${name}/src/index.ts`),
  plugin: ['typedoc-plugin-markdown', compactPages],
  out: 'docs/api',
  readme: 'none',
  router: 'module',
  groupOrder: ['Functions', 'Variables', 'Classes', 'Interfaces', '*'],
  sort: ['source-order'],
  disableSources: true,
  excludeExternals: true,
  excludeInternal: true,
  expandObjects: true,
  expandParameters: true,
  hideBreadcrumbs: true,
  hidePageHeader: true,
  classPropertiesFormat: 'table',
  interfacePropertiesFormat: 'table',
  parametersFormat: 'table',
  propertyMembersFormat: 'table',
  typeAliasPropertiesFormat: 'table',
  typeDeclarationFormat: 'table',
  tableColumnSettings: { hideInherited: true, hideModifiers: true, hideOverrides: true, hideSources: true },
  // `npm run typecheck` does that.
  skipErrorChecking: true,
  validation: { notExported: false },
};
