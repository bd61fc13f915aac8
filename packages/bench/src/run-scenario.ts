import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Child } from './child.js';
import type { Command } from './contestant.js';
import type { Figures } from './metrics.js';
import { isOurs, type Scenario } from './scenario.js';
import type { BenchServer } from './servers.js';

const PROFILES = resolve(import.meta.dirname, '../profiles');
const WARM_UP_ROUNDS = 5;
/** An unmeasured start to each round, which wakes a process and connections that have sat idle. */
const LEAD_IN_SHARE = 0.05;

export interface Plan {
  rounds: number;
  durationMs: number;
  profile: boolean;
}

export interface Run {
  /** Each contestant's figures, round by round. */
  rounds: Record<string, Figures[]>;
  notes: string[];
}

export async function runScenario(
  scenario: Scenario,
  server: BenchServer | undefined,
  { rounds, durationMs, profile }: Plan,
  progress: (step: string) => void,
): Promise<Run> {
  const entrants = Object.keys(scenario.contestants).map((name) => ({
    name,
    child: new Child<Command>(name, 'contestant.js', [scenario.name, name]),
    figures: [] as Figures[],
  }));
  const profiled = entrants.filter(({ name }) => profile && isOurs(name));
  const notes: string[] = [];
  const play = (child: Child<Command>, ms: number) =>
    child.ask<Figures>({ type: 'round', durationMs: ms }, ms);

  async function measure(child: Child<Command>): Promise<Figures> {
    if (!scenario.fixedWork) await play(child, durationMs * LEAD_IN_SHARE);
    const requestsBefore = server?.requestCount?.() ?? 0;
    const figures = await play(child, durationMs);
    if (server?.requestCount && figures.operations) {
      figures.roundTrips = (server.requestCount() - requestsBefore) / figures.operations;
    }
    return figures;
  }

  try {
    await Promise.all(entrants.map(({ child }) => child.ask({ type: 'open', url: server?.url ?? '' })));
    for (const { name, child } of entrants) {
      progress(`warm-up, ${name}`);
      for (let left = scenario.warmUpRounds ?? (scenario.fixedWork ? 1 : WARM_UP_ROUNDS); left > 0; left--)
        await play(child, durationMs);
    }
    for (const { child } of profiled) await child.ask({ type: 'start-profile' });

    const total = Math.ceil(rounds * (scenario.roundsFactor ?? 1));
    for (let round = 0; round < total; round++) {
      // Turning the order round cancels a steady drift in the machine's speed.
      for (const { name, child, figures } of round % 2 ? entrants.toReversed() : entrants) {
        progress(`round ${round + 1}/${total}, ${name}`);
        figures.push(await measure(child));
      }
    }

    for (const { name, child } of profiled) {
      const path = join(PROFILES, `${scenario.name}.${name.match(/\w+/g)?.join('-') ?? ''}.cpuprofile`);
      await mkdir(PROFILES, { recursive: true });
      await child.ask({ type: 'save-profile', path });
      notes.push(`Profile: ${path}`);
    }
    for (const { name, child } of entrants)
      if (child.errorOutput) notes.push(`${name}: ${child.errorOutput}`);
    return { rounds: Object.fromEntries(entrants.map(({ name, figures }) => [name, figures])), notes };
  } finally {
    await Promise.all(entrants.map(({ child }) => child.stop()));
  }
}
