// The console: two readings of the server, and the page that follows from them and from the address.

import { Activity } from "./activity.js";
import * as api from "./api.js";
import { showCharts } from "./charts.js";
import { credentials, lacksKey } from "./credentials.js";
import { byId, html, say, setChildren, setText } from "./dom.js";
import { duration, joined } from "./format.js";
import { showList } from "./list.js";
import { ModelView } from "./model.js";
import { find, isLoaded, keyOf, linked, problemOf, stateOf, summaryOf } from "./models.js";
import { busiest, overviewFacts, problems } from "./overview.js";
import { Poller } from "./poller.js";

const SEVERAL_SERVERS = "several servers answer at this address. Open the console of one of them.";

const activity = new Activity();
let status = null;
let view = null; // of the model in the address

const statusPoller = new Poller(api.status, 5000, (value) => {
  if (value || statusPoller.error.isDenial) status = value;
  if (lacksKey()) forgetAll();
  render();
});

let wasCutOff = false;
const activityPoller = new Poller(api.activity, 1000, (value) => {
  if (value) activity.record(value);
  else activity.clear();
  if (lacksKey()) forgetAll();
  if (value && wasCutOff) statusPoller.now();
  wasCutOff = !value;
  render();
});

// What one key was shown must not stay for the next.
function forgetAll() {
  status = null;
  activity.clear();
  openView();
}

function showState(element, state) {
  say(element, state?.word);
  element.className = `state ${state?.tone ?? ""}`;
}

function showServer() {
  const fault = [activityPoller.error, statusPoller.error].find((error) => error && !error.isDenial);
  say(byId("outage"), fault && `${fault.message}${fault.status ? "." : ""} Trying again; what is shown may be out of date.`);
  const health = status && (status.ready ? { word: "ready", tone: "good" } : { word: "not ready", tone: "warn" });
  showState(byId("health"), fault?.status === 0 ? { word: "unreachable", tone: "bad" } : health);
  setText(byId("about"), status ? joined([status.whelk_version, `model control: ${status.control_mode}`]) : "");
}

function showTitle(heading, state, facts, problem) {
  document.title = view ? `${heading} · whelk` : "whelk";
  setText(byId("heading"), heading);
  showState(byId("state"), state);
  setText(byId("facts"), facts);
  setChildren(byId("problems"), problem ? [html("pre", { class: "notice bad" }, problem)] : []);
}

function showOverview(rows, rates) {
  showTitle("All models", null, status ? overviewFacts(rows) : "");
  const traffic = status && !activityPoller.error && !activity.isOfSeveralServers && busiest(rows, activity, rates);
  setChildren(byId("details"), [traffic, problems(rows)].filter(Boolean));
}

function showModel(wanted, row) {
  if (!row) {
    showTitle(wanted.name, null, "", status && "The server lists no such model.");
    if (denialOf(statusPoller)) view.read(wanted, "by name");
    return;
  }
  const facts = [
    row.version && `version ${row.version}`, row.namespace, summaryOf(row),
    row.asked_for_gpu && "asked for a GPU", isLoaded(row) && `loaded in ${duration(1e9 * row.load_seconds)}`,
  ];
  showTitle(row.name, stateOf(row), joined(facts), problemOf(row));
  view.show(row, status.control_mode === "on-demand");
}

const denialOf = (poller) => (poller.error?.status === 403 ? poller.error.message : null);

function render() {
  showServer();
  const rows = status?.models ?? [];
  const wanted = view && linked();
  const row = wanted && find(rows, wanted);
  const rates = activity.rates();
  byId("panes").hidden = lacksKey() || !(status || denialOf(statusPoller));
  showList(rows, rates, row, denialOf(statusPoller));
  if (wanted) showModel(wanted, row);
  else showOverview(rows, rates);

  const obstacle = denialOf(activityPoller) ?? (activity.isOfSeveralServers ? SEVERAL_SERVERS : null);
  say(byId("no-activity"), obstacle && `Traffic cannot be shown: ${obstacle}`);
  byId("charts").hidden = Boolean(obstacle || (wanted && !(row && isLoaded(row))));
  showCharts(activity, row ? keyOf(row) : null);
}

function openView() {
  view = linked() && new ModelView(() => statusPoller.now());
  byId("details").replaceChildren(...(view ? [view.element] : []));
  byId("back").hidden = !view;
  document.body.classList.toggle("has-model", Boolean(view));
}

function refresh() {
  view?.retry();
  statusPoller.now();
  activityPoller.now();
}

addEventListener("hashchange", () => {
  openView();
  render();
  byId("heading").focus();
});
addEventListener("resize", render);
document.addEventListener("visibilitychange", () => activity.clear());
credentials.addEventListener("change", refresh);

openView();
refresh();
