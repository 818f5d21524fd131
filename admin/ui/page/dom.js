// Building blocks. Text only ever becomes a text node, so no message can add markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @param {string} spec a tag and its classes, as in "div.card.wide"
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Record<string, string>} attributes
 * @returns {T}
 */
export function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** @type {(view: string, terms: Record<string, string>) => string} */
export const address = (view, terms) => `#${view}?${new URLSearchParams(terms)}`;

/** @type {(href: string, content: Child) => HTMLElement} */
export const link = (href, content) => withAttributes(el("a", content), { href });

/** @type {(title: string, ...content: Child[]) => HTMLElement} */
export const card = (title, ...content) => el("section.card", el("h2", title), ...content);

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => el("p.card.empty", text);

/** @type {(text: string | null) => Child} */
export const code = (text) => text !== null && el("code", text);

/** @type {(spec: string, label: string, action: () => unknown) => HTMLElement} */
export function button(spec, label, action) {
  const element = withAttributes(el(spec, label), { type: "button" });
  element.addEventListener("click", action);
  return element;
}

const TONES = {
  good: ["up", "closed", "done", "sending", "applying"],
  blue: ["starting", "running", "trial", "retrying", "scheduled"],
  warn: ["paused", "suspect", "draining", "half-open", "blocked"],
  bad: ["down", "open", "dead", "stopped", "no relay", "outage"],
};

/** @type {(state: string) => HTMLElement} */
export function badge(state) {
  const tone = Object.entries(TONES).find(([, states]) => states.includes(state));
  return el(`span.badge.${tone ? tone[0] : "quiet"}`, state);
}

/** @type {(total: number, parts: Record<string, number>) => HTMLElement} */
export function bar(total, parts) {
  const whole = el("div.bar");
  for (const [tone, size] of Object.entries(parts)) {
    const part = whole.appendChild(el(`span.${tone}`));
    part.style.width = `${(100 * size) / Math.max(total, 1)}%`;
  }
  return whole;
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Record<string, (row: Row) => Child>} columns by title; "#" before one marks numbers
 * @returns {HTMLElement}
 */
export function table(rows, columns) {
  const list = Object.entries(columns).map(([name, value]) => ({
    title: name.replace("#", ""),
    kind: name.startsWith("#") ? ".number" : "",
    value,
  }));
  /** @type {(row: Row) => HTMLElement[]} */
  const cells = (row) =>
    list.map((c) => withAttributes(el(`td${c.kind}`, c.value(row)), { "data-title": c.title }));
  return el(
    "table",
    el("thead", el("tr", ...list.map((c) => el(`th${c.kind}`, c.title)))),
    el("tbody", ...rows.map((row) => el("tr", ...cells(row)))),
  );
}

/** @type {(pairs: [string, Child][]) => HTMLElement} */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return el("dl", ...known.flatMap(([name, value]) => [el("dt", name), el("dd", value)]));
}

/** @type {(number: number | null) => string} */
export const count = (number) => (number === null ? "–" : Math.round(number).toLocaleString("en"));

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(seconds: number | null) => string} */
export function duration(seconds) {
  if (seconds === null) return "–";
  if (seconds < 120) return `${Math.round(Math.max(seconds, 0))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @type {(time: string | null) => string | null} */
export const moment = (time) =>
  time && new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
