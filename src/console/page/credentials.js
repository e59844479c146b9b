// Asks for the API key and for the secrets of restricted APIs, once the server has asked for them.
// They last as long as the tab, and a secret goes only to the APIs that want it.

import { byId, html, setText } from "./dom.js";

const STORE = `whelk ${location.pathname}`;
const KEY_HEADER = "Authorization";

const values = new Map(recall()); // by header, and those that a group has accepted by ownName
const restrictions = new Map(); // each API group's header
const forms = new Map(); // by header

// Sends "change" when a value has been entered.
export const credentials = new EventTarget();

// A browser may forbid storage. The values then last until the page is left.
function recall() {
  try {
    return JSON.parse(sessionStorage.getItem(STORE));
  } catch {
    return [];
  }
}

function store() {
  byId("forget").hidden = !values.size;
  try {
    if (values.size) sessionStorage.setItem(STORE, JSON.stringify([...values]));
    else sessionStorage.removeItem(STORE);
  } catch {}
}

export const lacksKey = () => forms.has(KEY_HEADER);

// Groups may share a header and differ in its secret.
const ownName = (group, header) => `${group} ${header}`;
const valueFor = (group, header) => values.get(ownName(group, header)) ?? values.get(header);

export function headersFor(group) {
  const wanted = [KEY_HEADER, restrictions.get(group)].map((header) => [header, valueFor(group, header)]);
  return Object.fromEntries(wanted.filter(([, value]) => value !== undefined));
}

export function learnFromSuccess(group, sent) {
  const header = restrictions.get(group);
  if (!Object.hasOwn(sent, header) || values.has(ownName(group, header))) return;
  values.set(ownName(group, header), sent[header]);
  store();
}

// fetch takes a header's value as one character for each byte.
const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text.trim()));

function newForm(header, label, prefix) {
  const input = html("input", { type: "password", required: true, autocomplete: "off" });
  function submit(event) {
    event.preventDefault();
    values.set(header, prefix + asHeader(input.value));
    store();
    forms.delete(header);
    form.remove();
    credentials.dispatchEvent(new Event("change"));
  }
  const form = html("form", { class: "card", submit }, html("label", {}, label, input),
    html("button", { class: "primary" }, "Continue"), html("p", { role: "status" }));
  forms.set(header, form);
  byId("credentials").append(form);
  if (document.activeElement === document.body) input.focus();
  return form;
}

function ask(header, label, prefix, complaint) {
  const isNew = !forms.has(header);
  const note = (forms.get(header) ?? newForm(header, label, prefix)).lastChild;
  if (!isNew && !complaint) return;
  setText(note, complaint || "It is kept only for this tab.");
  note.className = complaint ? "bad" : "muted";
}

// Returns whether to try again, since there is a value that the request did not carry.
export function learnFromRefusal(group, sent, { status, message }) {
  const isKey = status === 401;
  const header = isKey ? KEY_HEADER : /^This API is restricted, expecting header '(.+)'$/.exec(message)?.[1];
  if (!header) return false;
  if (!isKey) restrictions.set(group, header);
  const wasWrong = Object.hasOwn(sent, header);
  for (const name of [header, ownName(group, header)]) if (values.get(name) === sent[header]) values.delete(name);
  store();
  if (valueFor(group, header) !== undefined) return true;
  const complaint = wasWrong && `The server did not accept that${isKey ? "" : ` for ${group}`}.`;
  ask(header, isKey ? "API key" : `Secret for the header ${header}`, isKey ? "Bearer " : "", complaint);
  return false;
}

byId("forget").hidden = !values.size;
byId("forget").addEventListener("click", () => {
  values.clear();
  restrictions.clear(); // or a reply that is on its way would store its secret again
  store();
  location.reload();
});
