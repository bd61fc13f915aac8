import { sql } from '@pool/core';

const ORDER = sql.identifier('order');
const SELECT = sql.identifier('select');
const listing = (filter) => `create or replace view \`select\` as select id, n from items where ${filter}`;

export const playground = {
  create: [
    'create table items (id int primary key, n int, tenant varchar(20))',
    'insert into items (id, n) values (1, 0), (2, 0), (3, 0)',
    'create table `order` (id int auto_increment primary key, n int, tenant varchar(20), last int)',
    'create table notes (note varchar(20))',
    'create function maximum() returns varchar(20) deterministic return @play',
    'create function count_(name varchar(20)) returns int deterministic begin set @play = name; return 1; end',
    `create function logged(note varchar(20)) returns int deterministic
      begin declare continue handler for sqlexception begin end; insert into notes values (note); return 1; end`,
    'create trigger stamp_order before insert on `order` for each row set new.tenant = @play',
    'create trigger stamp_item before update on items for each row set new.tenant = @play',
    listing('true'),
    'create view whoami as select maximum() as tenant',
  ],
  drop: [
    'drop view if exists `select`, whoami',
    'drop table if exists items, `order`, notes',
    ...['maximum', 'count_', 'logged'].map((name) => `drop function if exists ${name}`),
  ],
  migrations: [
    'alter table items add column extra int default 7',
    'alter table items drop column extra',
    'alter table `order` modify n decimal(5, 1)',
    'alter table `order` modify n int',
    "create trigger enter_order after insert on `order` for each row set @play = 'trigger'",
    'drop trigger enter_order',
    "create trigger enter_item after update on items for each row set @play = 'trigger'",
    listing("count_('view') = 1"),
    listing("logged(concat('view ', id)) = 1"),
    listing('maximum() is null'),
  ],
  reads: [
    (n) => sql`select * from items where id = ${n}`,
    (n) => sql`select * from ${SELECT} where id = ${n}`,
    (n) => sql`select n, tenant from ${ORDER} where id = ${n}`,
    () => sql`select * from whoami`,
    (n) => sql`select count_(${`t${n}`}) as entered`,
    (n) => sql`select logged(${`note ${n}`}) as logged`,
    (n) => sql`select ${n % 2 ? n : `text ${n}`} as given`,
    (n) => sql`select (select id from items where id <= ${n}) as id`,
  ],
  writes: [
    (n) => sql`insert into ${ORDER} (n) values (${n})`,
    (n) => sql`update items set n = n + 1 where id = ${n}`,
    (n) => sql`insert into items (id, n) values (${n}, 0)`,
    (n) => sql`delete from items where id = ${n + 2}`,
  ],
  sessionStatements: [
    (n) => sql`set @play = ${`t${n}`}`,
    () => sql`select cast(@play as char) as tenant`,
    () => sql`select last_insert_id() as id`,
    () => sql`create temporary table scratch (n int)`,
    () => sql`select * from scratch`,
    (n) => sql`insert into ${ORDER} (n, last) values (${n}, last_insert_id())`,
  ],
  tables: ['items', '`order`', 'notes'],
};
