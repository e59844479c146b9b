// The list of models. Only a page of it is in the document, however many the server has.

import { byId, html, say, setChildren, setText } from "./dom.js";
import { amount, counted, joined } from "./format.js";
import { keyOf, linkTo, problemOf, stateOf, summaryOf } from "./models.js";

const PAGE = 100;

let shown = PAGE;
let latest = { rows: [] };

// Higher comes first. Equals keep the server's order, which is by name.
const weights = {
  name: () => 0,
  traffic: (row) => latest.rates.get(keyOf(row)) ?? 0,
  memory: (row) => row.memory_bytes ?? 0,
  problems: (row) => Number(Boolean(problemOf(row))),
};

function item(row) {
  const { word, tone } = stateOf(row);
  const rate = latest.rates.get(keyOf(row));
  const summary = tone === "good" ? summaryOf(row, true) : joined([word, problemOf(row)?.slice(0, 200)]);
  return html("li", {},
    html("a", { href: linkTo(row), "aria-current": row === latest.selected && "page" },
      html("span", { class: `dot ${tone}`, role: "img", "aria-label": word }),
      html("span", { class: "name", title: row.name }, row.name),
      html("span", { class: "version muted" }, row.version && `v${row.version}`),
      html("span", { class: "rate" }, rate && `${amount(rate)}/s`),
      html("span", { class: "summary muted" }, joined([row.namespace, summary]))));
}

function matching() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const weigh = weights[byId("order").value];
  const matches = (row) => {
    const text = joined([row.name, row.namespace, row.backend, row.engine, stateOf(row).word]).toLowerCase();
    return words.every((word) => text.includes(word));
  };
  return (words.length ? latest.rows.filter(matches) : latest.rows)
    .map((row) => [weigh(row), row])
    .sort(([a], [b]) => b - a)
    .map(([, row]) => row);
}

function render() {
  const rows = matching();
  const all = counted(latest.rows.length, "model");
  setChildren(byId("models"), rows.slice(0, shown).map(item));
  setText(byId("count"), latest.denial ? "" : rows.length === latest.rows.length ? all : `${rows.length} of ${all}`);
  byId("more").hidden = rows.length <= shown;
}

// With a denial there is no list, and a model is opened by its name.
export function showList(rows, rates, selected, denial) {
  latest = { rows, rates, selected, denial };
  byId("list-tools").hidden = Boolean(denial);
  byId("by-name").hidden = !denial;
  say(byId("no-list"), denial && `The models cannot be listed: ${denial}`);
  render();
}

for (const id of ["filter", "order"])
  byId(id).addEventListener("input", () => {
    shown = PAGE;
    render();
  });

byId("more").addEventListener("click", () => {
  shown += PAGE;
  render();
  byId("models").children[shown - PAGE]?.firstChild.focus();
});

byId("by-name").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = linkTo({ name: byId("model-name").value });
});

document.querySelector("nav").addEventListener("keydown", (event) => {
  const stops = [byId("filter"), ...byId("models").querySelectorAll("a")];
  const at = stops.indexOf(event.target);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (at === 0 && event.key === "Enter") stops[1]?.click();
  if (at < 0 || !step) return;
  event.preventDefault();
  stops[at + step]?.focus();
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  byId("filter").focus();
});
