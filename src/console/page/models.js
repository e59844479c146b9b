// What the rows of the server's status mean, and how a link names one.

import { bytes, joined } from "./format.js";

export const keyOf = ({ name, version, namespace }) => JSON.stringify([name, version ?? "", namespace ?? ""]);

export function linkTo({ name, version, namespace }) {
  const parts = Object.entries({ model: name, version, namespace }).filter(([, value]) => value);
  return `#${new URLSearchParams(parts)}`;
}

// Null if the address names no model.
export function linked() {
  const { model, version, namespace } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return model ? { name: model, version, namespace } : null;
}

export const isLoaded = (row) => row.state === "READY";

// The row that a request for the model would reach, or else its highest version. As for an
// ensemble's step, another namespace serves if the given one has no model of that name.
export function find(rows, { name, version, namespace }) {
  const all = rows.filter((row) => row.name === name);
  const own = all.filter((row) => row.namespace === namespace);
  const named = own.length ? own : all;
  return named.find((row) => version && row.version === version) ?? named.findLast(isLoaded) ?? named.at(-1);
}

export function problemOf(row) {
  if (row.unready) return row.unready;
  if (row.load_error) return isLoaded(row) ? `The latest load failed, and an earlier one serves: ${row.load_error}` : row.load_error;
  return row.reason && row.reason !== "unloaded" ? row.reason : null;
}

export function stateOf(row) {
  if (row.unready) return { word: "not ready", tone: "bad" };
  if (isLoaded(row)) return { word: "ready", tone: row.load_error ? "warn" : "good" };
  if (row.state === "LOADING" || row.state === "UNLOADING") return { word: row.state.toLowerCase(), tone: "warn" };
  if (problemOf(row)) return { word: "failed", tone: "bad" };
  return { word: row.reason ?? "not loaded", tone: "idle" };
}

// An engine may go on to say where it is installed.
export function summaryOf(row, isBrief) {
  const engine = isBrief ? row.engine?.replace(/ at \/.*/, "") : row.engine;
  const instances = (row.instances ?? []).map(({ count, device }) => `${count} × ${device}`);
  return joined([engine ?? row.backend, instances.join(", "), row.memory_bytes && bytes(row.memory_bytes)]);
}
