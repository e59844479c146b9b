// Turns readings of the server's running totals into what happened between them.

import { keyOf } from "./models.js";

export const HISTORY_S = 60;
export const RECENT_S = 10;
const SMOOTHING_S = 3;
const REMEMBERED_READINGS = 30;

const COUNTS = ["successes", "failures", "request_ns", "queue_ns"];

const empty = () => ({ successes: 0, failures: 0, request_ns: 0, queue_ns: 0, latencies: [], batches: new Map() });

function add(sum, term, sign = 1) {
  for (const name of COUNTS) sum[name] += sign * term[name];
  term.latencies.forEach((count, i) => (sum.latencies[i] = (sum.latencies[i] ?? 0) + sign * count));
  for (const [size, count] of term.batches) sum.batches.set(size, (sum.batches.get(size) ?? 0) + sign * count);
  return sum;
}

// Null if nothing happened. The totals start anew with each load.
function change(now, before) {
  const goesOn = before?.load_ns === now.load_ns && before.successes <= now.successes;
  if (goesOn && COUNTS.every((name) => now[name] === before[name])) return null;
  return goesOn ? add(add(empty(), now), before, -1) : add(empty(), now);
}

// What some models did in a stretch of time.
class Figures {
  constructor(tally, seconds, firstBoundNs) {
    Object.assign(this, tally ?? empty(), { firstBoundNs });
    this.rate = this.successes / seconds;
    this.failureRate = this.failures / seconds;
    this.meanNs = this.request_ns / this.successes;
    this.queueNs = this.queue_ns / this.successes;
  }

  get executions() {
    return [...this.batches.values()].reduce((sum, count) => sum + count, 0);
  }

  get meanBatch() {
    return [...this.batches].reduce((sum, [size, count]) => sum + size * count, 0) / this.executions;
  }

  // Interpolates within the bucket, as Prometheus does. NaN without a success.
  percentileNs(share) {
    let rank = share * this.successes;
    for (const [i, count] of this.latencies.entries()) {
      const upper = this.firstBoundNs * 2 ** i;
      const lower = i ? upper / 2 : 0;
      if (count && rank <= count) return lower + ((upper - lower) * rank) / count;
      rank -= count;
    }
    return NaN;
  }
}

// A key is that of a model, or null for all together.
export class Activity {
  #servers = []; // of the latest readings, oldest first
  #totals = new Map();
  #steps = []; // oldest first
  #clock = null;
  #firstBoundNs = 0;

  // Whether a balancer hands the readings to several. After a restart, the old one never returns.
  get isOfSeveralServers() {
    const turns = this.#servers.filter((server, i, all) => server !== all[i - 1]);
    return new Set(turns).size < turns.length;
  }

  // After a break, so that the next reading starts afresh.
  clear() {
    this.#totals = new Map();
    this.#steps = [];
    this.#clock = null;
  }

  record({ server, clock_ns, first_bound_ns, models }) {
    const clock = clock_ns / 1e9;
    const totals = new Map(models.map((model) => [keyOf(model), model]));
    const isOfAnother = server !== this.#servers.at(-1);
    this.#servers = [...this.#servers, server].slice(-REMEMBERED_READINGS);
    if (isOfAnother || clock <= this.#clock || this.isOfSeveralServers) this.clear();
    if (this.#clock !== null) {
      const tallies = new Map([[null, empty()]]);
      for (const [key, now] of totals) {
        const tally = change(now, this.#totals.get(key));
        if (tally) add(tallies.set(key, tally).get(null), tally);
      }
      this.#steps.push({ end: clock, seconds: clock - this.#clock, tallies });
    }
    this.#totals = totals;
    this.#clock = clock;
    this.#firstBoundNs = first_bound_ns;
    this.#steps = this.#within(HISTORY_S);
  }

  #within(seconds, end = this.#clock) {
    return this.#steps.filter((step) => step.end <= end && end - step.end < seconds);
  }

  recent(key) {
    return this.#figures(key, this.#within(RECENT_S));
  }

  #figures(key, steps) {
    const sum = empty();
    for (const { tallies } of steps) if (tallies.has(key)) add(sum, tallies.get(key));
    return new Figures(sum, steps.reduce((all, step) => all + step.seconds, 0), this.#firstBoundNs);
  }

  // Each recently active model's requests a second, failures included.
  rates() {
    const steps = this.#within(RECENT_S);
    const seconds = steps.reduce((all, step) => all + step.seconds, 0);
    const rates = new Map();
    for (const { tallies } of steps)
      for (const [key, { successes, failures }] of tallies)
        if (key) rates.set(key, (rates.get(key) ?? 0) + (successes + failures) / seconds);
    return rates;
  }

  history(key) {
    return this.#steps.map(({ end }) => ({ age: this.#clock - end, figures: this.#figures(key, this.#within(SMOOTHING_S, end)) }));
  }

  pending(key) {
    if (key) return this.#totals.get(key)?.pending ?? 0;
    return [...this.#totals.values()].reduce((sum, model) => sum + model.pending, 0);
  }
}
