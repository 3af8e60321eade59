// Elements and numbers. Text reaches the page only as text nodes, so no name can be taken for markup.

export const $ = (selector) => document.querySelector(selector);

const SVG = new Set(["g", "path", "circle", "text", "tspan", "title"]);

/** A description of an element, for `show`. A child is another, a string, or nothing. */
export const h = (tag, attributes = {}, ...children) => ({ tag, attributes, children });

/**
 * Make an element's children match, changing only what differs, so focus, hover and scrolling last.
 * A child with a `key` keeps its element when others come or go before it.
 */
export function show(parent, children) {
  const wanted = children.flat().filter(Boolean);
  const keys = new Set(wanted.map((child) => child.attributes?.key));
  const keyed = new Map([...parent.children].filter((node) => node.given?.key).map((node) => [node.given.key, node]));
  for (const [key, node] of keyed) if (!keys.has(key)) node.remove();
  wanted.forEach((child, i) => {
    const key = child.attributes?.key;
    const own = key && (keyed.get(key) ?? make(child.tag));
    if (own && own !== parent.childNodes[i]) parent.insertBefore(own, parent.childNodes[i] ?? null);
    let node = parent.childNodes[i];
    if (node?.localName !== child.tag || !node) {
      const made = make(child.tag);
      node ? node.replaceWith(made) : parent.append(made);
      node = made;
    }
    if (child.tag) update(node, child);
    else if (node.data !== child) node.data = child;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function make(tag) {
  if (!tag) return document.createTextNode("");
  return SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function update(node, { attributes, children }) {
  for (const name in { ...node.given, ...attributes }) {
    const value = attributes[name];
    if (name === "checked") node.checked = value;
    else if (name === "key" || value === node.given?.[name]) continue;
    else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
    else if (value == null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.given = attributes;
  if (children) show(node, children); // with none given, they are another's to draw
}

export function say(selector, text) {
  show($(selector), [text]);
}

const NONE = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const count = (value) => (value == null ? NONE : whole.format(value));
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");
export const day = (time) => new Date(time * 1000).toLocaleDateString("en-GB", { dateStyle: "medium" });
export const moment = (time) => `${day(time)}, ${clock(time)}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function number(value, digits = 4) {
  if (value == null) return NONE;
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size >= 10 ** digits && size < 1e9) return count(value).replace("-", "−");
  const text = size < 1e-3 || size >= 1e9 ? value.toExponential(Math.min(digits, 3) - 1) : value.toPrecision(digits);
  return text.replaceAll("-", "−").replace("+", "");
}

export function bytes(value) {
  if (value == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log10(Math.max(value, 1)) / 3));
  const size = value / 1000 ** power;
  return `${size.toFixed(power && size < 100 ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(0)} ms`;
  if (seconds < 100) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
