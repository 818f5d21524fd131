import { duration, el, withAttributes } from "./dom.js";

/** @typedef {Record<string, number>} Sample its time in seconds is `at` */
/** @typedef {{field: string, label: string, tone: string}} Line */

const SHORTEST_SPAN_S = 60;

/** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
const shape = (tag, attributes) =>
  withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

/** @type {(highest: number) => number} */
function roundUp(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(highest, 10)));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= highest) || 10);
}

/** @type {(title: string, samples: Sample[], lines: Line[]) => HTMLElement} */
export function chart(title, samples, lines) {
  const end = Math.max(0, ...samples.map((s) => s.at));
  const span = Math.max(SHORTEST_SPAN_S, ...samples.map((s) => end - s.at));
  const top = roundUp(Math.max(0, ...lines.flatMap((line) => samples.map((s) => s[line.field]))));
  /** @type {(sample: Sample) => number} */
  const x = (sample) => 100 - (100 * (end - sample.at)) / span;

  const plot = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" });
  plot.setAttribute("aria-label", title);
  for (const y of ["0", "50", "100"]) plot.append(shape("line", { x2: "100", y1: y, y2: y }));
  for (const { field, tone } of samples.length ? lines : []) {
    const points = samples.map((s) => `${x(s)},${100 - (100 * s[field]) / top}`).join(" ");
    plot.append(shape("polygon", { class: tone, points: `${x(samples[0])},100 ${points} 100,100` }));
    plot.append(shape("polyline", { class: tone, points }));
  }

  const compact = new Intl.NumberFormat("en", { notation: "compact" });
  const scale = [top, top / 2, 0].map((mark) => el("span", compact.format(mark)));
  const keys = lines.map((line) => el(`span.key.${line.tone}`, line.label));
  const times = el("div.row", el("span", `${duration(span)} ago`), el("span", "now"));
  return el(
    "section.card",
    el("div.row", el("h2", title), el("div.cluster", ...keys)),
    el("div.chart", el("div.scale", ...scale), plot, times),
  );
}
