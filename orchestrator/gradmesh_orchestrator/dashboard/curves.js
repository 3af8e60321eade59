// The log-scale curves. Plotly reads markup in its labels, so it is given numbers and colours alone.

import { $, number, say } from "./dom.js";

const MEASURES = ["objective", "stationary_gap", "agreement_error", "residual", "validation_loss", "validation_accuracy"];
const OPTIONAL = MEASURES.slice(3);
const resizing = new ResizeObserver((changes) => {
  for (const { target } of changes) if (target.data && target.offsetWidth) Plotly.Plots.resize(target);
});

/** The page's colours as they are now, and what all charts' axes and layouts share. */
export function themed() {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name).trim();
  const axes = { gridcolor: colour("--grid"), zeroline: false, fixedrange: true, ticklabelstandoff: 4, nticks: 6 };
  const layout = {
    margin: { l: 50, r: 14, t: 6, b: 26 },
    font: { family: style.fontFamily, size: 11.5, color: colour("--muted") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
  };
  return { colour, axes, layout };
}

/** Draw, unless the element already shows just this. */
export function plot(node, traces, layout) {
  const drawn = JSON.stringify([traces, layout]);
  if (node.drawn === drawn) return;
  node.drawn = drawn;
  Plotly.react(node, traces, layout, { displayModeBar: false });
  resizing.observe(node);
}

/** `jobs` has the chosen one first. `axis` is the measure along the bottom. */
export function drawCurves(jobs, axis) {
  const { colour, axes, layout } = themed();
  const has = (measure) => jobs.some((job) => job.curve?.[measure].some((value) => value != null));
  for (const measure of OPTIONAL) $(`#${measure}`).hidden = !has(measure);
  $("#agreement_error").hidden = has("validation_loss"); // there is room for four

  for (const measure of MEASURES.filter((name) => !$(`#${name}`).hidden)) {
    const values = jobs.flatMap((job) => job.curve?.[measure] ?? []).filter((value) => value != null);
    const signed = values.some((value) => value < 0); // a custom objective may be, and has no logarithm
    const positive = values.filter((value) => value > 0);
    const empty = !signed && !positive.length;
    const zero = jobs[0]?.curve?.[measure].at(-1) === 0;
    const meaning = measure === "agreement_error" ? "Zero: all sites hold the same point." : "Zero throughout.";
    say(`#${measure} p`, empty ? (zero ? meaning : "Nothing to draw.") : "");

    const traces = jobs.filter((job) => job.curve && !empty).map((job) => {
      const tint = colour(job.colour);
      const few = job.curve[axis].length <= 12;
      return {
        x: job.curve[axis],
        y: job.curve[measure].map((value) => (signed || value > 0 ? value : null)),
        mode: few ? "lines+markers" : "lines",
        line: { color: tint, width: job === jobs[0] ? 2.4 : 1.8 },
        cliponaxis: false,
        marker: { size: 6 },
        hovertemplate: "%{y:.4~g}<extra></extra>",
      };
    });
    plot($(`#${measure} div`), traces.reverse(), {
      ...layout,
      hovermode: "x",
      xaxis: { ...axes, visible: !empty, rangemode: "tozero", tickformat: axis === "bytes" ? "~s" : ",~f", ticksuffix: axis === "bytes" ? "B" : "" },
      yaxis: { ...axes, visible: !empty, ...(signed || empty ? { type: "linear", tickformat: ".3~g" } : logarithmic(positive)) },
    });
  }
}

/** A log axis with about five labels, as plain text: Plotly's own exponents need inline styles. */
export function logarithmic(values) {
  const [low, high] = [Math.log10(Math.min(...values)), Math.log10(Math.max(...values))];
  if (high - low < 0.5) return { type: "log", tickformat: ".6~g" };
  const step = [1, 2, 3, 4, 5, 8, 10, 20, 50, 100, 200].find((size) => (high - low) / size <= 6);
  const powers = Array.from({ length: 9 }, (_, k) => (Math.floor(low / step) + k) * step);
  const raised = (power) => String(power).replace(/./g, (sign) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[sign] ?? "⁻");
  const tickvals = powers.flatMap((power) => (high - low < 2 ? [1, 2, 5] : [1]).map((unit) => +`${unit}e${power}`));
  const ticktext = high - low < 2 ? tickvals.map((value) => number(value, 1)) : powers.map((power) => (power ? `10${raised(power)}` : "1"));
  return { type: "log", tickvals, ticktext };
}
