import { expect, it } from 'vitest';
import { dbError, setUp } from './support/set-up.js';

function surveyed(relations, options = {}) {
  const schema = { relations, surveys: 0 };
  const survey = async () => {
    schema.surveys++;
    if (schema.relations instanceof Error) throw schema.relations;
    return schema.relations;
  };
  const world = setUp({ max: 1, ...options }, {}, { adapt: (driver) => ({ ...driver, survey }) });
  const resetsAfter = async (text) => {
    const before = world.pool.stats().resets;
    await world.run(world.pool.query(text));
    await world.clock.advance(50);
    return world.pool.stats().resets - before;
  };
  return { ...world, schema, resetsAfter };
}

it.each([
  ['select * from Sly_View', 1],
  ['select * from app."audit log"', 0],
  ['insert into app."audit log" values (1)', 1],
  ['insert into plain values (1)', 0],
])('%s causes %i resets', async (text, resets) => {
  const { resetsAfter } = surveyed([
    { name: 'sly_view', writesOnly: false },
    { name: 'audit log', writesOnly: true },
  ]);
  expect(await resetsAfter(text)).toBe(resets);
});

it("learns of the pool's own DDL at once, and of another client's within the interval", async () => {
  const { clock, resetsAfter, schema } = surveyed([]);
  expect(await resetsAfter('select * from mine')).toBe(0);
  schema.relations = [{ name: 'mine', writesOnly: false }];
  await resetsAfter('create view mine as select f()');
  expect(await resetsAfter('select * from mine')).toBe(1);

  schema.relations = [{ name: 'theirs', writesOnly: false }];
  await clock.advance(10_000);
  await resetsAfter('select 1');
  expect([await resetsAfter('select * from theirs'), await resetsAfter('select * from mine')]).toEqual([
    1, 0,
  ]);
  expect(schema.surveys).toBe(3);
});

it('keeps the connection of a server that refuses the survey', async () => {
  const { evictions, resetsAfter, schema } = surveyed(dbError('permission denied'));
  await resetsAfter('select 1');
  expect([schema.surveys, evictions]).toEqual([1, []]);
});

it.each(['always', 'never'])('makes no survey under sessionReset %s', async (sessionReset) => {
  const { resetsAfter, schema } = surveyed([], { sessionReset });
  await resetsAfter('create table t (n int)');
  expect(schema.surveys).toBe(0);
});
