const { EntitySchema, MikroORM } = await import(`@mikro-orm/${process.argv[2]}`);

const Note = new EntitySchema({
  name: 'Note',
  properties: { id: { type: 'number', primary: true }, day: { type: 'date' } },
});
let pooled = false;
const driverOptions = { poolOptions: { onConnect: () => (pooled = true) } };
const orm = await MikroORM.init({ clientUrl: process.env.DATABASE_URL, entities: [Note], driverOptions });
await orm.em.execute('create table note (id int primary key, day date)');
await orm.em.fork().transactional((em) => em.create(Note, { id: 1, day: '2020-01-02' }));
const undone = orm.em.fork().transactional(async (em) => {
  await em.insert(Note, { id: 2, day: '2020-01-03' });
  throw new Error('undo');
});
await undone.catch(() => undefined);
const days = (await orm.em.fork().findAll(Note)).map(({ day }) => day);
await orm.close();
console.log(JSON.stringify({ days, pooled }));
