// The whole server: which models are busiest, and which have a problem.

import { RECENT_S } from "./activity.js";
import { card, html } from "./dom.js";
import { amount, bytes, counted, duration, joined } from "./format.js";
import { isLoaded, keyOf, linkTo, problemOf } from "./models.js";

const MOST_ROWS = 12;

const COLUMNS = [
  ["Requests/s", (now) => amount(now.rate)],
  ["Failed/s", (now) => amount(now.failureRate)],
  ["p50", (now) => duration(now.percentileNs(0.5))],
  ["p99", (now) => duration(now.percentileNs(0.99))],
  ["Mean wait", (now) => duration(now.queueNs)],
  ["Mean batch", (now) => amount(now.meanBatch)],
];

const link = (row) => html("a", { href: linkTo(row) }, row.name);

export function overviewFacts(rows) {
  const loaded = rows.filter(isLoaded);
  const failed = rows.filter(problemOf).length;
  const memory = loaded.reduce((sum, row) => sum + (row.memory_bytes ?? 0), 0);
  return joined([`${loaded.length} loaded`, failed && counted(failed, "problem"), memory && bytes(memory)]);
}

export function busiest(rows, activity, rates) {
  const active = rows.map((row) => [rates.get(keyOf(row)), row]).filter(([rate]) => rate);
  if (!active.length) return card("Busiest", html("p", { class: "muted" }, `No requests in the last ${RECENT_S} s.`));
  const lines = active.sort(([a], [b]) => b - a).slice(0, MOST_ROWS).map(([, row]) => {
    const now = activity.recent(keyOf(row));
    return html("tr", {}, html("td", {}, link(row)), COLUMNS.map(([, of]) => html("td", {}, of(now))));
  });
  const head = html("tr", {}, html("th", {}, "Model"), COLUMNS.map(([name]) => html("th", {}, name)));
  return card("Busiest", html("table", { class: "figures" }, head, lines));
}

// Null if there are none.
export function problems(rows) {
  const failed = rows.filter(problemOf);
  if (!failed.length) return null;
  const more = failed.length - MOST_ROWS;
  return card("Problems",
    failed.slice(0, MOST_ROWS).map((row) => html("div", { class: "problem" }, link(row), html("pre", {}, problemOf(row)))),
    more > 0 && html("p", { class: "muted" }, `And ${more} more, which the list can show first.`));
}
