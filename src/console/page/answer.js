// A model's answer: top classes as bars, and other outputs as their first values.

import { html } from "./dom.js";
import { counted, tensorType } from "./format.js";
import { parse } from "./request.js";

const MOST_VALUES = 200;
const MOST_CHARACTERS = 20_000;

const clipped = (text) => (text.length > MOST_CHARACTERS ? `${text.slice(0, MOST_CHARACTERS)} …` : text);

// Each is "score:index" or "score:index:label", and a label may have colons of its own.
function classes(data) {
  const ranked = data.slice(0, MOST_VALUES).map((text) => {
    const [score, index, ...label] = text.split(":");
    return { score, index, label: label.join(":") };
  });
  const highest = Math.max(0, ...ranked.map(({ score }) => Number(score)).filter(Number.isFinite));
  return html("table", { class: "classes" }, ranked.map(({ score, index, label }) => {
    const bar = html("span");
    bar.style.width = `${Math.max(0, (100 * Number(score)) / highest || 0)}%`;
    return html("tr", {}, html("td", { class: "muted" }, index), html("td", { class: "label" }, label),
      html("td", { class: "bar" }, bar), html("td", {}, score));
  }));
}

// The fewest digits that tell the value from every other FP32.
function shortened(value) {
  const candidates = [6, 7, 8, 9].map((digits) => Number(value.toPrecision(digits)));
  return candidates.find((candidate) => Math.fround(candidate) === Math.fround(value));
}

// The server prints every float as a double. The JSON below the outputs keeps that.
function written(datatype, value) {
  if (datatype === "BYTES") return JSON.stringify(value);
  return String(/P16|F16|FP32/.test(datatype) && typeof value === "number" ? shortened(value) : value);
}

function values({ datatype, data }) {
  if (!data) return html("p", { class: "muted" }, "Its data is not in the JSON.");
  const text = data.slice(0, MOST_VALUES).map((value) => written(datatype, value));
  const more = data.length > MOST_VALUES ? `, … (${counted(data.length, "value")})` : "";
  return html("pre", {}, clipped(text.join(", ")) + more);
}

export function describeAnswer(text, metadata) {
  const outputs = (parse(text).outputs ?? []).map((output) => {
    const declared = metadata.outputs.find(({ name }) => name === output.name);
    const isRanked = output.data && output.datatype === "BYTES" && declared && declared.datatype !== "BYTES";
    const heading = html("h3", {}, output.name, " ", html("span", { class: "muted" }, isRanked ? "top classes" : tensorType(output)));
    return html("div", { class: "output" }, heading, isRanked ? classes(output.data) : values(output));
  });
  return [...outputs, html("details", {}, html("summary", {}, "JSON"), html("pre", {}, clipped(text)))];
}
