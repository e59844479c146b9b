// An ensemble as a drawing, from left to right: its inputs, its steps, and its outputs.

import { svg } from "./dom.js";
import { linkTo } from "./models.js";

const CHARACTER = 7.3; // of the monospaced font, in pixels
const LONGEST_NAME = 44;
const LONGEST_TENSOR = 18;
const BOX = 30;
const ROW = 48;
const MARGIN = 10;

function clip(text, most) {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}

function nodesOf(config, namespace) {
  const steps = config.ensemble_scheduling.step.map((step) => ({
    name: step.model_name,
    link: linkTo({ name: step.model_name, version: step.model_version > 0 && step.model_version, namespace: step.model_namespace || namespace }),
    reads: Object.values(step.input_map ?? {}),
    writes: Object.values(step.output_map ?? {}),
  }));
  return [
    ...config.input.map(({ name }) => ({ name, reads: [], writes: [name] })),
    ...steps,
    ...config.output.map(({ name }) => ({ name, reads: [name], writes: [], isOutput: true })),
  ];
}

// One for each pair of nodes, with the tensors that pass between them.
function edgesOf(nodes) {
  const writers = new Map(nodes.flatMap((node) => node.writes.map((tensor) => [tensor, node])));
  return nodes.flatMap((to) => {
    const sources = new Map();
    for (const tensor of new Set(to.reads)) {
      const from = writers.get(tensor);
      if (from) sources.set(from, [...(sources.get(from) ?? []), tensor]);
    }
    to.sources = [...sources.keys()];
    return [...sources].map(([from, tensors]) => ({ from, to, tensors: tensors.join(", "), isNamed: from.link && to.link }));
  });
}

// The server has refused cycles. An edge that skips a column gets a place there, to pass by the boxes.
function columnsOf(nodes, edges) {
  const depth = (node) => (node.column ??= Math.max(node.link ? 0 : -1, ...node.sources.map(depth)) + 1);
  const last = Math.max(...nodes.map(depth));
  const columns = Array.from({ length: last + 1 }, () => []);
  for (const node of nodes) {
    if (node.isOutput) node.column = last;
    node.before = [];
    columns[node.column].push(node);
  }
  for (const edge of edges) {
    edge.stops = [edge.from];
    for (let column = edge.from.column + 1; column < edge.to.column; column++) {
      const stop = { name: "", before: [edge.stops.at(-1)] };
      columns[column].push(stop);
      edge.stops.push(stop);
    }
    edge.to.before.push(edge.stops.at(-1));
    edge.stops.push(edge.to);
  }
  return columns;
}

// Each column is ordered by where its edges come from, so that few of them cross.
function place(columns, edges) {
  const height = ROW * Math.max(...columns.map((column) => column.length));
  const pull = ({ before }) => before.reduce((sum, node) => sum + node.y, 0) / before.length || 0;
  let x = MARGIN;
  for (const [index, column] of columns.entries()) {
    const width = 22 + CHARACTER * Math.max(...column.map((node) => clip(node.name, LONGEST_NAME).length));
    column.sort((a, b) => pull(a) - pull(b));
    column.forEach((node, row) => Object.assign(node, { x, width, y: (height - ROW * column.length) / 2 + ROW * (row + 0.5) }));
    const named = edges.filter((edge) => edge.isNamed && edge.from.column === index);
    const label = Math.max(0, ...named.map((edge) => clip(edge.tensors, LONGEST_TENSOR).length));
    x += width + (index + 1 < columns.length ? 36 + 0.9 * CHARACTER * label : MARGIN);
  }
  return { width: x, height };
}

function drawEdge({ stops, tensors, isNamed }) {
  const [first, second] = stops;
  const last = stops.at(-1);
  let d = `M${first.x + first.width} ${first.y}`;
  stops.slice(1).forEach((to, i) => {
    const middle = (stops[i].x + stops[i].width + to.x) / 2;
    d += `C${middle} ${stops[i].y} ${middle} ${to.y} ${to.x - 6} ${to.y}H${to === last ? to.x - 6 : to.x + to.width}`;
  });
  const at = { x: (first.x + first.width + second.x) / 2 - 3, y: (first.y + second.y) / 2 - 6 };
  return svg("g", { class: "edge" }, svg("title", {}, tensors), svg("path", { d }),
    svg("path", { class: "arrow", d: `M${last.x} ${last.y}l-7 -3.5v7z` }),
    isNamed && svg("text", at, clip(tensors, LONGEST_TENSOR)));
}

function drawNode({ name, link, x, y, width }) {
  return svg(link ? "a" : "g", { class: link ? "step" : "tensor", href: link }, svg("title", {}, name),
    svg("rect", { x, y: y - BOX / 2, width, height: BOX, rx: link ? 6 : BOX / 2 }),
    svg("text", { x: x + width / 2, y: y + 4 }, clip(name, LONGEST_NAME)));
}

export function drawGraph(config, namespace) {
  const nodes = nodesOf(config, namespace);
  const edges = edgesOf(nodes);
  const { width, height } = place(columnsOf(nodes, edges), edges);
  const drawing = svg("svg", { class: "graph", viewBox: `0 0 ${width} ${height}`, width, role: "group", "aria-label": "The ensemble's steps" },
    edges.map(drawEdge), nodes.map(drawNode));
  drawing.style.minWidth = `${0.8 * width}px`; // it shrinks this far, and then scrolls
  return drawing;
}
