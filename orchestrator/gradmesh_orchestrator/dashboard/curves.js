// The log-scale curves. Plotly reads markup in its labels, so it is given numbers and colours alone.

import { $, bytes, count, say } from "./dom.js";
import { logarithmic } from "./scales.js";

const MEASURES = ["objective", "stationary_gap", "agreement_error", "residual", "validation_loss", "validation_accuracy"];
const OPTIONAL = MEASURES.slice(3);
const touch = matchMedia("(pointer: coarse)"); // there a drag must scroll the page, and so cannot zoom

/** The measure along the bottom, whether its scale is logarithmic, and the part of it that is zoomed to. */
export const view = { axis: "iteration", log: false, range: null };

const resizing = new ResizeObserver((changes) => {
  for (const { target } of changes) if (target.data && target.offsetWidth) Plotly.Plots.resize(target);
});

/** The page's colours as they are now, and what all charts' axes and layouts share. */
export function themed() {
  const style = getComputedStyle(document.body);
  const colour = (name) => style.getPropertyValue(name).trim();
  const axes = { gridcolor: colour("--grid"), zeroline: false, fixedrange: true, ticklabelstandoff: 4, nticks: 6, automargin: true };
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
  Plotly.react(node, traces, layout, { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false });
  resizing.observe(node);
}

/** `jobs` has the chosen one first. `redraw` is called after a zoom. */
export function drawCurves(jobs, redraw) {
  const has = (measure) => jobs.some((job) => job.curve?.[measure].some((value) => value != null));
  for (const measure of OPTIONAL) $(`#${measure}`).hidden = !has(measure);
  $("#agreement_error").hidden = has("validation_loss"); // there is room for four
  for (const button of $("#axis").children) button.ariaPressed = button.value === view.axis;
  $("#log button").ariaPressed = view.log;
  $("#unzoom").hidden = !view.range;
  $("#zoom-hint").hidden = Boolean(view.range) || touch.matches;

  for (const measure of MEASURES.filter((name) => !$(`#${name}`).hidden)) {
    const node = $(`#${measure} div`);
    const isNew = !node.drawn;
    drawMeasure(node, measure, jobs.filter((job) => job.curve));
    if (isNew) listenForZoom(node, redraw);
  }
}

function listenForZoom(node, redraw) {
  node.on("plotly_relayout", (change) => {
    const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
    if (ends.includes(undefined)) return;
    view.range = ends.map((end) => (view.log ? 10 ** end : end));
    redraw();
  });
}

/** The points in view, and one on either side, so that the vertical axis fits what is seen. */
function pointsInView(curve, measure) {
  const [from, to] = view.range ?? [-Infinity, Infinity];
  const all = curve[view.axis].map((x, i) => ({ x, y: curve[measure][i] })).filter(({ x }) => x > 0 || !view.log);
  return all.filter((point, i) => (all[i + 1] ?? point).x >= from && (all[i - 1] ?? point).x <= to);
}

function drawMeasure(node, measure, jobs) {
  const { colour, axes, layout } = themed();
  const curves = jobs.map((job) => pointsInView(job.curve, measure));
  const values = curves.flat().map(({ y }) => y).filter((value) => value != null);
  const signed = values.some((value) => value < 0); // a custom objective may be, and has no logarithm
  const positive = values.filter((value) => value > 0);
  const empty = !signed && !positive.length;
  const meaning = measure === "agreement_error" ? "Zero: all sites hold the same point." : "Zero throughout.";
  say(`#${measure} p`, empty && (values.length ? meaning : "Nothing to draw."));

  const traces = empty ? [] : curves.map((points, i) => ({
    x: points.map(({ x }) => x),
    y: points.map(({ y }) => (signed || y > 0 ? y : null)),
    mode: points.length <= 12 ? "lines+markers" : "lines",
    line: { color: colour(jobs[i].colour), width: i === 0 ? 2.4 : 1.8 },
    cliponaxis: Boolean(view.range),
    marker: { size: 6 },
    hovertemplate: "%{y:.4~g}<extra></extra>",
  }));
  plot(node, traces.reverse(), {
    ...layout,
    hovermode: "x",
    dragmode: touch.matches ? false : "zoom",
    xaxis: { ...axes, visible: !empty, fixedrange: touch.matches, ...(!empty && horizontal(curves.flat().map(({ x }) => x))) },
    yaxis: { ...axes, visible: !empty, ...(signed || empty ? { type: "linear", tickformat: ".3~g" } : logarithmic(positive)) },
  });
}

function horizontal(values) {
  const inBytes = view.axis === "bytes";
  const range = view.range ? { range: view.range.map((end) => (view.log ? Math.log10(end) : end)) } : { autorange: true };
  if (view.log) return { ...range, ...logarithmic(view.range ?? values, inBytes ? bytes : count), tickangle: 0 };
  return { ...range, type: "linear", rangemode: "tozero", nticks: 5, tickformat: inBytes ? "~s" : ",~f", ticksuffix: inBytes ? "B" : "" };
}
