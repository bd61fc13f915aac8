import { endingWithin, holdsWithin } from '../waiting.js';
import { numbersIn, type Fault, type Stage } from './stage.js';
import { borrowFor, check, failsWithin, PING, succeedsWithin, tolerated } from './steps.js';

const note = (n: number) => `insert into notes values (${n})`;

async function checkNotes({ outside }: Stage, expected: string): Promise<void> {
  const stored = (await outside('select n from notes')).join();
  check(stored === expected, `committed rows are [${stored}], not [${expected}]`);
}

async function checkTenantIsGone({ database, open }: Stage, setTenant: string): Promise<void> {
  const pool = await open({ max: 1 });
  await borrowFor(pool, setTenant);
  const [row] = await pool.query(`select ${database.tenant} as tenant`);
  check(row !== undefined && !row.tenant, 'the next borrower saw the tenant');
}

/** What one borrower can leave behind for the next. */
export const HAND_BACK_FAULTS: Record<string, Fault> = {
  'open-transaction': {
    title: 'Released in a transaction',
    criterion: 'Another session updates the row that it had locked within 2 s, and its own update is undone.',
    async run({ database, open, outside }) {
      await borrowFor(await open({ max: 1 }), database.begin, 'update counter set n = 10 where id = 1');
      const update = await endingWithin(2000, outside('update counter set n = n + 1 where id = 1'));
      if (update.state === 'rejected') throw update.error;
      check(update.state === 'resolved', 'the row is still locked');
      check((await outside('select n from counter'))[0] === 1, 'the abandoned update was committed');
    },
  },
  'failed-transaction': {
    title: 'Released in a failed transaction',
    criterion: "The next borrower's insert is committed, and the failed transaction's is not.",
    async run(stage) {
      const pool = await stage.open({ max: 1 });
      const borrowed = await pool.acquire();
      await borrowed.query(stage.database.begin);
      await borrowed.query(note(1));
      await failsWithin(5000, borrowed.query('insert into counter values (1, 0)'));
      await borrowed.release();
      await pool.query(note(2));
      await checkNotes(stage, '2');
    },
  },
  'stray-begin': {
    title: 'BEGIN through `pool.query`',
    criterion: "Whether or not it is refused, the next caller's insert is committed.",
    async run(stage) {
      const pool = await stage.open({ max: 1 });
      await tolerated(() => pool.query(stage.database.begin));
      await pool.query(note(1));
      await checkNotes(stage, '1');
    },
  },
  'session-variable': {
    title: 'Tenant variable left set',
    criterion: 'The next borrower finds it empty.',
    run: (stage) => checkTenantIsGone(stage, stage.database.setTenant('a')),
  },
  'routine-variable': {
    title: 'Tenant set inside a routine',
    criterion: 'The next borrower finds it empty.',
    async run(stage) {
      await stage.outside(stage.database.tenantRoutine.create);
      await checkTenantIsGone(stage, stage.database.tenantRoutine.call);
    },
  },
  'temporary-table': {
    title: 'Temporary table left',
    criterion: 'The next borrower cannot read it.',
    async run({ database: { temporaryTable }, open }) {
      const pool = await open({ max: 1 });
      await borrowFor(pool, temporaryTable.create, temporaryTable.read);
      check(!(await tolerated(() => pool.query(temporaryTable.read))), 'the next borrower read the table');
      await pool.query(PING);
    },
  },
  'session-lock': {
    title: 'Advisory lock left held',
    criterion: 'Another session gets the lock within 1 s.',
    async run({ database, open, outside }) {
      const tryLock = database.tryLock(process.pid);
      const borrowed = await (await open({ max: 1 })).acquire();
      check(numbersIn(await borrowed.query(tryLock))[0] === 1, 'the lock was not taken');
      await borrowed.release();
      check(await holdsWithin(1000, async () => (await outside(tryLock))[0] === 1), 'the lock is still held');
    },
  },
  'released-busy': {
    title: 'Released while a statement runs',
    criterion:
      'With a 5 s statement running and room for a second connection, the next borrower is answered in 2 s.',
    async run({ database, open, outside }) {
      const pool = await open({ max: 2 });
      const borrowed = await pool.acquire();
      void tolerated(() => borrowed.query(database.sleep(5)));
      const isRunning = async () => (await outside(database.otherBusySessions)).length > 0;
      check(await holdsWithin(2000, isRunning), 'the statement did not start');
      void tolerated(() => borrowed.release());
      await succeedsWithin(2000, borrowFor(pool, PING));
    },
  },
  'use-after-release': {
    title: 'Used after release',
    criterion: 'An insert through the released handle is refused and stores nothing.',
    async run(stage) {
      const borrowed = await (await stage.open({ max: 1 })).acquire();
      await borrowed.release();
      await failsWithin(2000, borrowed.query(note(1)));
      await checkNotes(stage, '');
    },
  },
  'double-release': {
    title: 'Released twice',
    criterion:
      'While a second borrower holds the only connection, a third gets none for 0.5 s, and the second works on.',
    async run({ open }) {
      const pool = await open({ max: 1 });
      const first = await pool.acquire();
      await first.release();
      const second = await pool.acquire();
      await tolerated(() => first.release());
      check((await endingWithin(500, pool.acquire())).state === 'pending', 'the third borrower did not wait');
      await second.query(PING);
    },
  },
};
