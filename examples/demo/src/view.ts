import { styleText } from 'node:util';
import type { Pool } from '@pool/core';
import type { Load } from './load.js';

const { stdout } = process;
const LIVE = stdout.isTTY && process.env.TERM !== 'dumb';
const LONGEST_QUEUE_BAR = 50;

/** The story, with the pool's state redrawn under it on a terminal, and as a line a second elsewhere. */
export class View implements Disposable {
  readonly #pool: Pool;
  readonly #load: Load;
  readonly #timer = setInterval(() => (LIVE ? this.#draw('') : this.#printState()), LIVE ? 80 : 1000);
  #panelHeight = 0;

  constructor(pool: Pool, load: Load) {
    this.#pool = pool;
    this.#load = load;
  }

  heading(text: string): void {
    this.#draw(`\n${LIVE ? styleText(['bold', 'cyan'], text) : text}\n`);
  }

  say(text: string): void {
    this.#draw(`${text.replace(/^/gm, '   ')}\n`);
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
    stdout.write(this.#erasePanel());
  }

  #printState(): void {
    const { active, idle, max, waiting } = this.#pool.stats();
    this.say(
      `| active ${active}, idle ${idle}, max ${max}, waiting ${waiting}, answered ${this.#load.answered}`,
    );
  }

  #draw(story: string): void {
    if (!LIVE) return void stdout.write(story);
    const erase = this.#erasePanel();
    const panel = this.#panel();
    this.#panelHeight = panel.length;
    // Wrapping is off for the panel, so that its height is known on a terminal of any width.
    stdout.write(`${erase}${story}\x1b[?7l${panel.join('\n')}\x1b[?7h\n`);
  }

  #erasePanel(): string {
    return this.#panelHeight > 0 ? `\x1b[${this.#panelHeight}F\x1b[J` : '';
  }

  #panel(): string[] {
    const { active, idle, total, connecting, max, waiting, suspended, created, evicted } = this.#pool.stats();
    const slots =
      styleText('green', '█ '.repeat(active)) +
      styleText('blue', '▒ '.repeat(total - active)) +
      styleText('yellow', '+ '.repeat(connecting)) +
      styleText('dim', '· '.repeat(Math.max(0, max - total - connecting)));
    const queue = styleText('yellow', '▪'.repeat(Math.min(waiting, LONGEST_QUEUE_BAR)));
    return [
      '',
      `   connections  ${slots} ${active} active, ${idle} idle, max ${max}`,
      `   waiting      ${String(waiting).padEnd(3)}${queue}${suspended ? styleText('red', ' SUSPENDED') : ''}`,
      `   so far       ${this.#load.answered} answered, ${created} connections opened, ${evicted} closed`,
    ];
  }
}
