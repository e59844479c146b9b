// Reads one thing from the server again and again, while the tab can be seen.

const IDLE_SHARE = 4; // a slow reading is followed by a pause of this many times its length
const LONGEST_PAUSE_MS = 30_000;

export class Poller {
  error = null; // of the latest reading
  #timer;
  #isBusy = false;
  #isDue = false;

  // `done` follows each reading, with null if it failed.
  constructor(read, pauseMs, done) {
    Object.assign(this, { read, pauseMs, done });
    document.addEventListener("visibilitychange", () => this.error?.isDenial || this.now());
  }

  // A refusal is not repeated until this is called.
  async now() {
    clearTimeout(this.#timer);
    this.#isDue = this.#isBusy;
    if (document.hidden || this.#isBusy) return;
    this.#isBusy = true;
    const started = performance.now();
    let value = null;
    try {
      value = await this.read();
      this.error = null;
    } catch (error) {
      this.error = error;
    }
    this.#isBusy = false;
    const rest = this.error ? 0 : Math.min(IDLE_SHARE * (performance.now() - started), LONGEST_PAUSE_MS);
    if (this.#isDue || !this.error?.isDenial)
      this.#timer = setTimeout(() => this.now(), this.#isDue ? 0 : Math.max(this.pauseMs, rest));
    this.done(value);
  }
}
