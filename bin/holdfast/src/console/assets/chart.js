// A line chart of the last ten minutes.

import { count, el } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [580, 170, 48, 8, 20];
const COLOURS = 5;

/** @type {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** The least of 2, 4, 10, 20, 40… that is not below `value`. */
function roundUp(/** @type {number} */ value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4].find((step) => step * power >= value) ?? 10);
}

/**
 * @param {import("./api.js").Sample[]} samples
 * @param {"lag" | "rate"} measure
 * @returns {Node[]} the chart and its key
 */
export function chart(samples, measure) {
  const last = samples[samples.length - 1];
  const duration = Math.max(last.at - samples[0].at, 30_000);
  const highest = roundUp(Math.max(0, ...samples.flatMap((sample) => Object.values(sample[measure]))));
  const x = (/** @type {number} */ at) => WIDTH - ((last.at - at) / duration) * (WIDTH - LEFT);
  const y = (/** @type {number} */ value) => HEIGHT - BOTTOM - (value / highest) * (HEIGHT - BOTTOM - TOP);
  const compact = new Intl.NumberFormat("en", { notation: "compact" });

  const plot = svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": measure });
  for (const value of [0, highest / 2, highest]) {
    plot.append(svg("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }));
    plot.append(svg("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)));
  }
  plot.append(svg("text", { x: LEFT, y: HEIGHT - 3 }, new Date(last.at - duration).toLocaleTimeString("sv")));
  plot.append(svg("text", { x: WIDTH, y: HEIGHT - 3, "text-anchor": "end" }, "now"));

  const key = el("div", { className: "row" });
  for (const [name, now] of Object.entries(last[measure])) {
    const colour = `series-${Object.keys(last.lag).indexOf(name) % COLOURS}`;
    const points = samples.filter((it) => name in it[measure]).map((it) => `${x(it.at)},${y(it[measure][name])}`);
    plot.append(svg("polyline", { class: colour, points: points.join(" ") }));
    key.append(el("span", { className: `key ${colour}` }, el("span", {}, `${name}: ${count(now)}`)));
  }
  return [plot, key];
}
