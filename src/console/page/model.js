// What is read once about the chosen model: its tensors and its graph, and the form to try it.

import * as api from "./api.js";
import { card, html, notice } from "./dom.js";
import { tensorType } from "./format.js";
import { drawGraph } from "./graph.js";
import { isLoaded, linkTo, problemOf } from "./models.js";
import { trial } from "./trial.js";

function tensors(title, list) {
  return card(title, html("table", { class: "tensors" },
    list.map((tensor) => html("tr", {}, html("td", {}, tensor.name), html("td", { class: "muted" }, tensorType(tensor))))));
}

function cards(model, metadata, config) {
  return [
    config?.ensemble_scheduling && card("Graph", html("div", { class: "scroller" }, drawGraph(config, model.namespace))),
    trial(model, metadata, config),
    html("div", { class: "halves" }, tensors("Inputs", metadata.inputs), tensors("Outputs", metadata.outputs)),
  ].filter(Boolean);
}

export class ModelView {
  element = html("div", { class: "stack" });
  #reading = null; // the load that is shown, or being read
  #signature = null; // of what the form was made for
  #hasFailed = false;
  #onLoaded;

  constructor(onLoaded) {
    this.#onLoaded = onLoaded;
  }

  // Reading a model loads it on demand, so one that is listed as not loaded waits for a click.
  show(row, loadsOnDemand) {
    if (isLoaded(row)) this.read(row, `${linkTo(row)} ${row.load_seconds}`);
    else if (this.#reading === null && !this.element.firstChild && loadsOnDemand) this.#offerLoad(row);
  }

  #offerLoad(row) {
    const click = () => this.read({ ...row, version: undefined }, "asked").then(this.#onLoaded);
    const text = problemOf(row) ? "A request tries to load it again." : "This model loads at its first request.";
    this.element.append(html("div", { class: "card controls" }, html("button", { class: "primary", click }, "Load it"), text));
  }

  // The next read is made anew if the last one failed.
  retry() {
    if (this.#hasFailed) this.#reading = null;
  }

  async read(model, reading) {
    if (this.#reading === reading) return;
    this.#reading = reading;
    this.#hasFailed = false;
    if (!this.#signature) this.element.replaceChildren(notice("Reading the model …"));
    try {
      const metadata = await api.metadata(model);
      const config = await api.config(model).catch((error) => (error.isDenial ? null : Promise.reject(error)));
      if (this.#reading !== reading) return;
      this.#hasFailed = !config;
      // A reload that changes nothing leaves what has been typed.
      const signature = JSON.stringify([model.version, metadata, config]);
      if (signature !== this.#signature) this.element.replaceChildren(...cards(model, metadata, config));
      this.#signature = signature;
    } catch (error) {
      if (this.#reading !== reading) return;
      this.#hasFailed = true;
      this.#signature = null;
      const click = () => (this.retry(), this.read(model, reading).then(this.#onLoaded));
      this.element.replaceChildren(notice(error.message, "bad"), html("p", {}, html("button", { click }, "Try again")));
    }
  }
}
