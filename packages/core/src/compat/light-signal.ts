/** As much of an AbortSignal as the pool reads, for its one listener. A real one takes microseconds to make. */
export class LightSignal {
  aborted = false;
  reason: unknown = undefined;
  private listener: (() => void) | undefined = undefined;

  abort(reason: unknown): void {
    this.aborted = true;
    this.reason = reason;
    this.listener?.call(this);
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  addEventListener(_: 'abort', listener: () => void): void {
    this.listener = listener;
  }

  removeEventListener(): void {
    this.listener = undefined;
  }
}
