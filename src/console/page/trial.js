// The form that sends a model one request, written as JSON or made of an image.

import { describeAnswer } from "./answer.js";
import * as api from "./api.js";
import { card, html, notice } from "./dom.js";
import { bytes, duration } from "./format.js";
import { decode, imageInput, paint, scalingsFor, tensorOf } from "./image.js";
import { askForClasses, expand, isScores, requiredInputs, sample, sequenceParameters } from "./request.js";

const PREVIEW_HEIGHT = 264;

// `send` takes a function that makes the request: its JSON, and perhaps a tensor to follow that.
function jsonForm(metadata, config, send) {
  const text = sample(metadata, config);
  const editor = html("textarea", { "aria-label": "The request", spellcheck: "false", rows: 9 }, text);
  function submit(event) {
    event.preventDefault();
    send(() => [expand(editor.value)]);
  }
  const keydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit(event);
  const hint = text.includes('"data_fill"') ? 'The page repeats "data_fill" to fill the shape.' : "Or Ctrl+Enter";
  return html("form", { submit, keydown }, editor,
    html("div", { class: "controls" }, html("button", { class: "primary" }, "Send"), html("span", { class: "muted" }, hint)));
}

function imageForm(input, metadata, config, send) {
  const chooser = html("input", { type: "file", accept: "image/*", change: () => choose(chooser.files[0]) });
  const preview = html("canvas", { hidden: true });
  const caption = html("span", {}, "Drop an image here, or choose one");
  const scaling = html("select", { change: submit }, scalingsFor(input.datatype).map((name) => html("option", {}, name)));
  const classes = html("input", { type: "number", min: 0, max: 100, value: 5, change: submit });
  let chosen = null;

  async function request() {
    const { shape, data } = tensorOf(input, chosen.file, await chosen.picture, scaling.value);
    const inputs = [{ name: input.name, datatype: input.datatype, shape, parameters: { binary_data_size: data.size } }];
    const outputs = metadata.outputs.map((output) => askForClasses(output.name, isScores(output) && Number(classes.value)));
    return [JSON.stringify({ parameters: sequenceParameters(config), inputs, outputs }), data];
  }

  function submit(event) {
    event?.preventDefault();
    if (chosen) send(request);
    else if (event.type === "submit") chooser.click();
  }

  async function choose(file) {
    if (!file) return;
    const mine = (chosen = { file, picture: decode(file) });
    caption.textContent = `${file.name}, ${bytes(file.size)}`;
    submit();
    const picture = await mine.picture;
    if (chosen !== mine) return;
    preview.hidden = !picture;
    const shrink = picture && PREVIEW_HEIGHT / Math.max(picture.height, picture.width / 2);
    if (picture) paint(preview, picture, Math.ceil(picture.width * shrink), Math.ceil(picture.height * shrink));
  }

  const form = html("form", { submit }, html("label", { class: "drop" }, chooser, preview, caption),
    html("div", { class: "controls" }, html("button", { class: "primary" }, "Send"),
      input.layout && html("label", {}, "Scaling", scaling),
      metadata.outputs.some(isScores) && html("label", {}, "Top classes", classes)));
  return { form, choose };
}

// Adds the choice between the two forms to the card. A file may be dropped anywhere on that.
function offerImage(section, json, image, startsWithImage) {
  const buttons = [["Image", image.form], ["JSON", json]].map(([name, form]) => html("button", { click: () => pick(form) }, name));
  function pick(form) {
    [image.form, json].forEach((each, i) => {
      each.hidden = each !== form;
      buttons[i].setAttribute("aria-pressed", each === form);
    });
  }
  pick(startsWithImage ? image.form : json);
  json.before(image.form);
  section.firstChild.after(html("div", { class: "switch" }, buttons));
  for (const name of ["dragover", "dragleave", "drop"])
    section.addEventListener(name, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      section.classList.toggle("dragging", name === "dragover");
      if (name !== "drop") return;
      pick(image.form);
      image.choose(event.dataTransfer.files[0]);
    });
}

// Bytes may as well be text, and only the names tell which form to show first.
function speaksOfImages(model, input, config) {
  const steps = config?.ensemble_scheduling?.step ?? [];
  const names = [model.name, input.name, config?.backend, ...steps.map((step) => step.model_name)];
  return /image|img|photo|picture|jpe?g|png/i.test(names.join(" "));
}

// config is null if it may not be read.
export function trial(model, metadata, config) {
  if (config?.model_transaction_policy?.decoupled)
    return card("Try it", html("p", { class: "muted" }, "This model is decoupled. Call it through a gRPC stream or generate_stream."));
  const answer = html("div", { id: "answer", "aria-live": "polite" }, html("p", { class: "muted" }, "The answer appears here."));
  let newest = 0;

  async function send(make) {
    const mine = ++newest;
    answer.setAttribute("aria-busy", true);
    let shown;
    try {
      const request = await make();
      const started = performance.now();
      const text = await api.infer(model, ...request);
      const took = duration(1e6 * (performance.now() - started));
      shown = [...describeAnswer(text, metadata), html("p", { class: "muted" }, `Answered in ${took}, as seen from here.`)];
    } catch (error) {
      shown = [notice(error.message, "bad")];
    }
    if (mine !== newest) return;
    answer.replaceChildren(...shown);
    answer.removeAttribute("aria-busy");
  }

  const json = jsonForm(metadata, config, send);
  const section = card("Try it", html("div", { class: "halves" }, html("div", {}, json), answer));
  section.id = "trial";
  const inputs = requiredInputs(metadata, config);
  const input = inputs.length === 1 && imageInput(inputs[0], config);
  if (input) offerImage(section, json, imageForm(input, metadata, config, send), input.layout || speaksOfImages(model, input, config));
  return section;
}
