"use strict";
// Elements and times. The log's text comes from strangers, so it only ever enters the page as text nodes.

const $ = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter(Boolean);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...present(children));
  return made;
}

// `key` finds the same control again after a redraw.
function button(className, key, onclick, ...children) {
  const made = Object.assign(element("button", className, children), { onclick });
  made.dataset.key = key;
  return made;
}

function redraw(container, ...children) {
  const focused = container.contains(document.activeElement) && document.activeElement;
  container.replaceChildren(...present(children));
  if (!focused || focused === container) return;
  const same = [...container.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused.dataset.key);
  (same ?? container).focus({ preventScroll: true });
}

const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (part) => `${(part * 100).toFixed(3)}%`;
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const arrows = (text) => text.replace("->", "→");

const iso = (at) => new Date(Math.round(at * 1000)).toISOString();
const clock = (at) => iso(at).slice(11, 23);
const dated = (at) => iso(at).slice(0, 19).replace("T", " ");

function duration(seconds) {
  if (seconds > 0 && seconds < 0.9995) return `${Math.round(seconds * 1000)}ms`;
  if (seconds < 99.95) return `${+seconds.toFixed(1)}s`;
  const [large, size, small, part] = seconds < 3599.5 ? ["m", 60, "s", 1] : ["h", 3600, "m", 60];
  const rounded = Math.round(seconds / part) * part;
  const rest = (rounded % size) / part;
  return `${Math.floor(rounded / size)}${large}${rest ? rest + small : ""}`;
}
