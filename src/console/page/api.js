// The server's HTTP API. Paths are relative, so that a proxy may put a prefix before them.

import { headersFor, learnFromRefusal, learnFromSuccess } from "./credentials.js";

// `status` is 0 if no reply came.
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
    this.isDenial = status === 401 || status === 403;
  }
}

const PATIENCE_MS = 10_000;

async function messageOf(reply) {
  const body = await reply.json().catch(() => null);
  return typeof body?.error === "string" ? body.error : `HTTP status ${reply.status}`;
}

// `group` is the route's name among the restricted APIs.
async function call(group, path, options = {}) {
  const sent = headersFor(group);
  const headers = { ...options.headers, ...sent };
  let reply;
  try {
    reply = await fetch(`../${path}`, { ...options, headers, cache: "no-store", redirect: "error" });
  } catch {
    throw new ApiError(0, "The server cannot be reached.");
  }
  if (reply.ok) {
    learnFromSuccess(group, sent);
    return reply;
  }
  const error = new ApiError(reply.status, await messageOf(reply));
  if (error.isDenial && learnFromRefusal(group, sent, error)) return call(group, path, options);
  throw error;
}

async function get(group, path, signal) {
  const reply = await call(group, path, { signal });
  return reply.json().catch(() => Promise.reject(new ApiError(0, "The server's reply was cut short.")));
}

function modelPath({ name, version }) {
  return `v2/models/${encodeURIComponent(name)}${version ? `/versions/${encodeURIComponent(version)}` : ""}`;
}

export const status = () => get("model-repository", "whelk/v1/status", AbortSignal.timeout(3 * PATIENCE_MS));
export const activity = () => get("statistics", "whelk/v1/activity", AbortSignal.timeout(PATIENCE_MS));

// On demand, these load the model and wait for that.
export const metadata = (model) => get("metadata", modelPath(model));
export const config = (model) => get("model-config", `${modelPath(model)}/config`);

// `tensor` is binary data to follow the JSON. Gives the answer's JSON as text.
export async function infer(model, json, tensor) {
  const head = new TextEncoder().encode(json);
  const headers = tensor
    ? { "Content-Type": "application/octet-stream", "Inference-Header-Content-Length": head.length }
    : { "Content-Type": "application/json" };
  const body = new Blob(tensor ? [head, tensor] : [head]);
  const reply = await call("inference", `${modelPath(model)}/infer`, { method: "POST", headers, body });
  const length = Number(reply.headers.get("Inference-Header-Content-Length")) || undefined;
  return new TextDecoder().decode((await reply.arrayBuffer()).slice(0, length));
}
