// Builds elements. A string is always a text node or an attribute's value, and never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

// An attribute whose value is a function listens for the event of that name.
export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

// Leaves equal text alone, so that a selection in it survives and a screen reader stays quiet.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// The same for children. A link that has the focus hands it to its successor.
export function setChildren(parent, children) {
  const old = parent.children;
  if (old.length === children.length && children.every((child, i) => child.isEqualNode(old[i]))) return;
  const focused = parent.contains(document.activeElement) && document.activeElement.href;
  parent.replaceChildren(...children);
  if (focused) [...parent.querySelectorAll("a")].find((a) => a.href === focused)?.focus({ preventScroll: true });
}

// Shows the element only while there is something to say.
export function say(element, text) {
  setText(element, text ?? "");
  element.hidden = !text;
}

export const card = (title, ...children) => html("section", { class: "card" }, html("h2", {}, title), ...children);

export const notice = (text, tone = "") => html("p", { class: `notice ${tone}` }, text);
