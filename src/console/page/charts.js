// The three charts, and the figures above them.

import { HISTORY_S } from "./activity.js";
import { byId, html, setChildren, svg } from "./dom.js";
import { amount, counted, duration } from "./format.js";

const HEIGHT = 104;
const TOP = 6;
const BOTTOM = HEIGHT - 18;
const LEFT = 46;
const MOST_BARS = 12;
const PERCENTILES = [["p50", 0.5, "first"], ["p90", 0.9, "second"], ["p99", 0.99, "third"]];

const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

// Returns the grid, and the function that gives a value's height on it.
function axis(width, values, format) {
  const highest = Math.max(0, ...values.filter(Number.isFinite));
  const top = highest ? roundUp(highest) : 1;
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / top;
  const grid = [0, top / 2, top].flatMap((value) => [
    svg("line", { x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    (highest || !value) && label(LEFT - 6, y(value) + 3.5, "end", format(value)),
  ]);
  return [grid, y];
}

function lines(width, history, series, format) {
  const [grid, y] = axis(width, series.flatMap(({ of }) => history.map((step) => of(step.figures))), format);
  const x = (age) => width - 2 - ((width - 2 - LEFT) * age) / HISTORY_S;
  const paths = series.flatMap(({ of, tone, isFilled }) => {
    let d = "";
    let isBroken = true;
    for (const { age, figures } of history) {
      const value = of(figures);
      // A stretch of one point still shows, as the round cap of its line.
      if (Number.isFinite(value)) d += `${isBroken ? "M" : "L"}${x(age).toFixed(1)} ${y(value).toFixed(1)}h0`;
      isBroken = !Number.isFinite(value);
    }
    const area = isFilled && d && svg("path", { class: `area ${tone}`, d: `${d}V${BOTTOM}H${x(history[0].age)}Z` });
    return [area, svg("path", { class: `line ${tone}`, d })];
  });
  return [grid, paths, label(LEFT, HEIGHT - 3, "start", `${HISTORY_S} s ago`), label(width, HEIGHT - 3, "end", "now")];
}

// With many sizes, each bar stands for a range of them.
function bins(batches) {
  const used = [...batches].filter(([, count]) => count);
  const largest = used.reduce((most, [size]) => Math.max(most, size), 8);
  const span = 2 ** Math.max(0, Math.ceil(Math.log2(largest / MOST_BARS)));
  const counts = new Array(Math.ceil(largest / span)).fill(0);
  for (const [size, count] of used) counts[Math.max(0, Math.ceil(size / span) - 1)] += count;
  return counts.map((count, i) => ({ count, first: i * span + 1, last: (i + 1) * span }));
}

function bars(width, { batches, executions }) {
  const all = bins(batches);
  const share = (bin) => (100 * bin.count) / executions || 0;
  const [grid, y] = axis(width, all.map(share), (value) => `${value}%`);
  const pitch = (width - LEFT) / all.length;
  const shapes = all.flatMap((bin, i) => {
    const sizes = bin.first === bin.last ? bin.last : `${bin.first} to ${bin.last}`;
    const box = { x: LEFT + pitch * (i + 0.15), width: pitch * 0.7, y: y(share(bin)), height: BOTTOM - y(share(bin)) };
    return [
      svg("rect", { ...box, class: "first", rx: 2 }, svg("title", {}, `Size ${sizes}: ${counted(bin.count, "execution")}`)),
      (pitch > 8 * String(bin.last).length || i % 2) && label(LEFT + pitch * (i + 0.5), HEIGHT - 3, "middle", amount(bin.last)),
    ].filter(Boolean);
  });
  return [grid, shapes];
}

// Each figure is a name, a value, and the colour of its line if it has one.
function show(id, figures, description, draw) {
  const [list, chart] = byId(id).querySelectorAll("dl, .chart");
  setChildren(list, figures.map(([name, value, tone]) =>
    html("div", {}, html("dt", { class: tone && `keyed ${tone}` }, name), html("dd", {}, value))));
  const width = chart.clientWidth;
  const size = { viewBox: `0 0 ${width} ${HEIGHT}`, height: HEIGHT };
  if (width > LEFT) setChildren(chart, [svg("svg", { ...size, role: "img", "aria-label": description }, ...draw(width))]);
}

export function showCharts(activity, key) {
  const now = activity.recent(key);
  const history = activity.history(key);

  const rates = [
    { of: (step) => step.rate, tone: "first", isFilled: true },
    { of: (step) => step.failureRate || NaN, tone: "failed" },
  ];
  show("throughput",
    [["requests/s", amount(now.rate), "first"], ["failed/s", amount(now.failureRate), "failed"], ["waiting", amount(activity.pending(key))]],
    "Requests a second in the last minute", (width) => lines(width, history, rates, amount));

  const percentiles = PERCENTILES.map(([, share, tone]) => ({ of: (step) => step.percentileNs(share), tone })).reverse();
  show("latency", PERCENTILES.map(([name, share, tone]) => [name, duration(now.percentileNs(share)), tone]),
    "Percentiles of latency in the last minute", (width) => lines(width, history, percentiles, duration));

  show("batches", [["mean size", amount(now.meanBatch)], ["mean wait", duration(now.queueNs)], ["mean latency", duration(now.meanNs)]],
    "Recent executions by the size of their batch", (width) => bars(width, now));
}
