// A result's tables and charts, as the core lays them out. Plotly is given no text, as it reads markup.

import { plot, themed } from "./curves.js";
import { $, h, show } from "./dom.js";
import { COLOURS } from "./feed.js";
import { isUnfinished } from "./naming.js";
import { optionChips } from "./panels.js";
import { logarithmic } from "./scales.js";

const DASHES = ["solid", "dash", "dot"]; // past the last colour
const tint = (i) => `--series-${i % COLOURS}`;

export function drawFindings(job) {
  const { sheets = [], charts = [], flow = [], notes = [] } = job?.result ?? {};
  const study = Boolean(job) && job.kind !== "fit";
  const computes = ["formula", "where", "define"].some((name) => job?.options[name]);
  $("main").className = study ? "study" : !job || job.topology === "" ? "unstarted" : "";
  show($("#findings"), [
    (study || flow.length > 0 || (computes && job.result)) && cohort(job, flow, study ? notes : []),
    ...charts.map(frame),
    ...sheets.map(sheet),
  ]);
  $("#findings").hidden = !$("#findings").children.length;
  document.querySelectorAll("#findings figure").forEach((node, i) => drawChart(node, charts[i]));
}

function cohort(job, flow, notes) {
  const pending = isUnfinished(job) || (job.has_result && !job.fault);
  const missing = job.result ? [] : [pending ? "The results appear here when the job ends." : "This job gave no result."];
  return h("section", { class: "cohort" }, h("h2", {}, "Options and rows"),
    h("ul", { class: "options" }, optionChips(job)),
    flow.length > 0 && h("dl", {}, flow.map(([step, rows]) => h("div", {}, h("dt", {}, h("bdi", {}, step)), h("dd", {}, rows)))),
    footnotes([...missing, ...notes]));
}

function sheet({ title, headings, rows, notes, labels }) {
  const cells = (tag, texts) => h("tr", {}, texts.map((text, i) => h(tag, { class: i < labels ? "label" : null }, h("bdi", {}, text))));
  return h("section", { class: "sheet" }, h("h2", {}, h("bdi", {}, title)),
    h("div", { class: "scroll", tabindex: 0 },
      h("table", {}, h("thead", {}, cells("th", headings)), h("tbody", {}, rows.map((row) => cells("td", row))))),
    footnotes(notes));
}

const footnotes = (notes) => h("ul", { class: "footnotes" }, notes.map((note) => h("li", {}, h("bdi", {}, note))));

function frame({ title, x_label, y_label, series }) {
  const key = ({ name }, i) => h("span", { class: `stroke line-${dash(i)}`, "--tint": `var(${tint(i)})` }, h("bdi", {}, name));
  return h("section", { class: "chart" }, h("h2", {}, h("bdi", {}, title)),
    h("div", { class: "legend" }, series.length > 1 && series.map(key)),
    h("div", { class: "axes" },
      h("bdi", { class: "y-label" }, y_label),
      { tag: "figure", attributes: { role: "img", "aria-label": title } },
      h("bdi", { class: "x-label" }, x_label)));
}

const dash = (i) => DASHES[Math.floor(i / COLOURS) % DASHES.length];

function drawChart(node, { style, series, diagonal, log_y }) {
  const { colour, axes, layout } = themed();
  const shape = style === "steps" ? "hv" : "linear";
  const traces = series.flatMap(({ x, y, lower, upper }, i) => {
    const color = colour(tint(i));
    const own = { x, y, mode: "lines", line: { color, shape, width: 2, dash: dash(i) }, hovertemplate: "%{x:.4~g}, %{y:.3f}<extra></extra>" };
    if (style === "points") {
      const reach = (bounds) => bounds.map((bound, k) => (bound == null ? null : Math.abs(bound - y[k])));
      const bars = { visible: lower.length > 0, array: reach(upper), arrayminus: reach(lower), color, thickness: 1, width: 0 };
      return [{ ...own, mode: "markers", marker: { color, size: 7 }, error_y: bars }];
    }
    const edge = { x, mode: "lines", line: { width: 0, shape }, hoverinfo: "skip" };
    // The theme's colours are #rrggbb, and two more digits make one faint.
    return lower.length ? [{ ...edge, y: lower }, { ...edge, y: upper, fill: "tonexty", fillcolor: `${color}22` }, own] : [own];
  });
  const values = diagonal ? series.flatMap(({ x, y }) => [...x, ...y]) : [];
  const ends = [Math.min(...values), Math.max(...values)];
  const guide = { x: ends, y: ends, mode: "lines", line: { color: colour("--muted"), width: 1, dash: "dot" }, hoverinfo: "skip" };
  const axis = { ...axes, tickformat: ",.6~g" };
  const heights = series.flatMap(({ y, lower, upper }) => [...y, ...lower, ...upper]).filter((value) => value > 0);
  const yaxis = { ...axis, ...(log_y && logarithmic(heights)) };
  plot(node, values.length ? [guide, ...traces] : traces, { ...layout, hovermode: "closest", xaxis: axis, yaxis });
}
