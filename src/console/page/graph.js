// An ensemble as a drawing, from left to right: its inputs, its steps, and its outputs.

import { svg } from "./dom.js";
import { linkTo } from "./models.js";

const CHARACTER = 7.3; // of the monospaced font, in pixels
const LONGEST_NAME = 44;
const LONGEST_TENSOR = 18;
const BOX = 30;
const ROW = 44;
const GAP = 34;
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

function labelOf(tensors) {
  const all = tensors.join(", ");
  return tensors.length > 1 && all.length > LONGEST_TENSOR ? `${tensors.length} tensors` : clip(all, LONGEST_TENSOR);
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
    return [...sources].map(([from, tensors]) => ({ from, to, tensors, label: from.link && to.link && labelOf(tensors) }));
  });
}

// An edge gets a place in each column that it skips, to pass by the boxes. Between two steps it skips
// at least one, where its label stands. The server has refused cycles.
function columnsOf(nodes, edges) {
  const after = (source, node) => depth(source) + (source.link && node.link ? 2 : 1);
  const depth = (node) => (node.column ??= Math.max(node.link ? 1 : 0, ...node.sources.map((source) => after(source, node))));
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
    if (edge.label) Object.assign((edge.middle = edge.stops[edge.stops.length >> 1]), { name: edge.label, isLabel: true });
  }
  return columns;
}

// Each column is ordered by where its edges come from, so that few of them cross.
function place(columns) {
  const height = ROW * Math.max(...columns.map((column) => column.length));
  const pull = ({ before }) => before.reduce((sum, node) => sum + node.y, 0) / before.length || 0;
  let x = MARGIN;
  const widthOf = ({ name, isLabel }) => (isLabel ? 0.88 * CHARACTER * name.length : 22 + CHARACTER * clip(name, LONGEST_NAME).length);
  for (const column of columns) {
    const width = Math.max(...column.map(widthOf));
    column.sort((a, b) => pull(a) - pull(b));
    column.forEach((node, row) => Object.assign(node, { x, width, y: (height - ROW * column.length) / 2 + ROW * (row + 0.5) }));
    x += width + GAP;
  }
  return { width: x - GAP + MARGIN, height };
}

function drawEdge({ stops, tensors, label, middle }) {
  const [first] = stops;
  const last = stops.at(-1);
  let d = `M${first.x + first.width} ${first.y}`;
  stops.slice(1).forEach((to, i) => {
    const end = to === last ? to.x - 6 : to.x;
    const bend = (stops[i].x + stops[i].width + end) / 2;
    d += `C${bend} ${stops[i].y} ${bend} ${to.y} ${end} ${to.y}H${to === last ? end : to.x + to.width}`;
  });
  return svg("g", { class: "edge" }, svg("title", {}, tensors.join(", ")), svg("path", { d }),
    svg("path", { class: "arrow", d: `M${last.x} ${last.y}l-7 -3.5v7z` }),
    label && svg("text", { x: middle.x + middle.width / 2, y: middle.y - 6 }, label));
}

function drawNode({ name, link, x, y, width }) {
  return svg(link ? "a" : "g", { class: link ? "step" : "tensor", href: link }, svg("title", {}, name),
    svg("rect", { x, y: y - BOX / 2, width, height: BOX, rx: link ? 6 : BOX / 2 }),
    svg("text", { x: x + width / 2, y: y + 4 }, clip(name, LONGEST_NAME)));
}

export function drawGraph(config, namespace) {
  const nodes = nodesOf(config, namespace);
  const edges = edgesOf(nodes);
  const { width, height } = place(columnsOf(nodes, edges));
  const drawing = svg("svg", { class: "graph", viewBox: `0 0 ${width} ${height}`, width, role: "group", "aria-label": "The ensemble's steps" },
    edges.map(drawEdge), nodes.map(drawNode));
  drawing.style.minWidth = `${0.8 * width}px`; // it shrinks this far, and then scrolls
  return drawing;
}
