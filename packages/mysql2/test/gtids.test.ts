import { expect, test } from 'vitest';
import { includes, mariadbPositions, mysqlPosition } from '../src/gtids.js';

test.each([
  ['a:1-9,\nb:1-3', 'a:1-9,b:2', true],
  ['a:1-9', '', true],
  ['a:1-4:6-9', 'a:1-7', false],
  ['a:1-4:6-9', 'a:1-3:7', true],
  ['a:1-9', 'a:1-2,b:1', false],
  ['a:1-9', 'a:1-2:tag:1', false],
  ['a:1-2:tag:1-9', 'a:1-3', false],
  ['a:1-2:tag:1-9', 'a:tag:3', true],
  ['a:1-9007199254740992', 'a:9007199254740993', false],
  ['a:1-9', 'a', false],
])('on MySQL, whether %j has %j is %s', (have, want, expected) => {
  expect(includes(mysqlPosition(have), mysqlPosition(want))).toBe(expected);
});

test.each([
  ['0-1-10', '0-1-9', true],
  ['0-1-10', '0-1-11', false],
  ['0-1-8,0-2-20', '0-1-9', false],
  ['0-1-9,0-2-20', '0-1-9', true],
  ['0-2-20', '0-1-9,0-2-15', true],
  ['0-1-10', '0-1-9,1-1-1', false],
  ['0-1-10', '0-1', false],
])('on MariaDB, whether %j has %j is %s', (have, want, expected) => {
  expect(includes(`mariadb:${have}`, `mariadb:${want}`)).toBe(expected);
});

test('a MariaDB replica does not count what it has logged and not yet committed', () => {
  const { applied } = mariadbPositions('3', '0-1-5,0-2-11', '0-2-10');
  const has = (gtid) => includes(applied, `mariadb:${gtid}`);
  expect(['0-1-5', '0-2-10', '0-2-11'].map(has)).toEqual([true, true, false]);
});

test("one database's position is not another's", () => {
  expect(includes('mysql:a:1-9', 'mariadb:')).toBe(false);
  expect(includes('', '')).toBe(false);
});
