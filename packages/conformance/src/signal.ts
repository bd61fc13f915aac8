/** Lets one part of a check wait until another has reached a point. */
export class Signal {
  give!: () => void;
  readonly given = new Promise<void>((resolve) => (this.give = resolve));
}
