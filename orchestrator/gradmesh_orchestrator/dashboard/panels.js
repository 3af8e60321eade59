// The headline figures, the sites and the coefficients.

import { $, bytes, count, counted, duration, h, joined, number, say, show, words } from "./dom.js";
import { caveat, isUnfinished, optionText, stateName } from "./naming.js";

const UNSORTED = 12; // sites, past which those that need attention come first
const sum = (items, key) => items.reduce((total, item) => total + (item[key] ?? 0), 0);

export const optionChips = (job) => Object.entries(job.options).map(([name, value]) => h("li", {}, h("small", {}, words(name)), h("bdi", {}, value)));

/** Rounds a second: over the whole of a job that has ended, and at present for one that runs. */
function paceOf(job, isLive) {
  if (job?.result) return job.result.rounds / job.result.seconds;
  if (job?.pace == null || !isLive) return null;
  return job.message ? 0 : job.pace;
}

export function drawTiles(job, sites, isLive) {
  const { measures = {}, result, options = {} } = job ?? {};
  const pace = paceOf(job, isLive);
  const rounds = result?.rounds ?? job?.rounds ?? measures.rounds;
  const sent = job?.links && sum(sites, "sent");
  // Only gossip depends on the graph. Until a job ends, the nodes' disagreement is the sign of it.
  const gossips = job?.lambda != null && (result?.gossiped ?? (measures.agreement_error > 0 && options.algorithm !== "local"));
  const tile = (name, value, note) => h("div", {}, h("dt", {}, name), h("dd", {}, value), h("dd", { class: "note" }, note || " "));
  const traffic = tile("Traffic", bytes(sent || null), sent && (job.partial ? "earlier traffic may be missing" : `${bytes(sent / sites.length)} from each site`));
  $("#tiles").hidden = !job || job.topology === "";
  show($("#tiles"), job && job.kind !== "fit" ? [
    tile("Rows", count(result?.rows), result && `at ${counted(sites.length, "site")}`),
    tile("Time", duration(result?.seconds), rounds > 0 && `${counted(rounds, "round")} in all`),
    traffic,
  ] : [
    tile("Iteration", count(measures.iteration), result ? `in ${duration(result.seconds)}` : options.iterations && `of ${count(+options.iterations)}`),
    tile("Objective", number(measures.objective, 7), sum(sites, "rows") && `over ${counted(sum(sites, "rows"), "row")}`),
    measures.validation_loss != null && tile("Validation loss", number(measures.validation_loss, 4), measures.validation_accuracy != null && `accuracy ${number(measures.validation_accuracy, 4)}`),
    tile("Stationary gap", number(measures.stationary_gap, 3), measures.agreement_error != null && `agreement error ${number(measures.agreement_error, 2)}`),
    tile("Rounds a second", pace < 100 && pace > 0 ? number(pace, 3) : count(pace), rounds != null && `${counted(rounds, "round")} in all`),
    gossips && tile("Graph’s mixing rate", job.lambda.toFixed(4), `spectral gap ${number(1 - job.lambda, 3)}`),
    traffic,
  ]);
}

export function drawSites(sites) {
  const rank = (site) => (site.state === "lost") * 2 + (site.state === "slow");
  const listed = sites.length <= UNSORTED ? sites
    : sites.toSorted((a, b) => rank(b) - rank(a) || (b.compute ?? 0) - (a.compute ?? 0));
  const longest = Math.max(1e-9, ...sites.map((site) => (site.compute ?? 0) + (site.wait ?? 0)));
  const share = (seconds) => `${((100 * (seconds ?? 0)) / longest).toFixed(0)}%`;
  show($("#sites tbody"), listed.map((site) => h("tr", {},
    h("td", {}, h("div", { class: "name" }, h("bdi", {}, site.name), site.slowest && h("mark", {}, "slowest"))),
    h("td", {}, h("span", { class: `dot ${site.state}` }, stateName(site.state))),
    h("td", {}, count(site.rows || null)),
    h("td", {}, duration(site.compute)),
    h("td", {}, duration(site.wait)),
    h("td", {}, h("div", { class: "split", "--computing": share(site.compute), "--waiting": share(site.wait) })),
  )));
  say("#sites-about", joined(sites.length ? count(sites.length) : "none has joined", sites.length > UNSORTED && "slowest first"));
}

export function drawModel(job) {
  const { coefficients = [], parameters = 0, notes = [], holdout = {} } = job?.result ?? {};
  const slopes = coefficients.filter((row) => row.name !== "(intercept)");
  const largest = Math.max(1e-300, ...slopes.map((row) => Math.abs(row.value)));
  const size = (row) => `${row.name === "(intercept)" ? 0 : (50 * Math.sqrt(Math.abs(row.value) / largest)).toFixed(1)}%`;
  $("#model table").hidden = !coefficients.length;
  $("#model table").className = coefficients.some((row) => "error" in row) ? "" : "plain";
  show($("#model tbody"), coefficients.map((row) => h("tr", {},
    h("td", {}, h("div", { class: "name" }, h("bdi", {}, row.name))),
    h("td", {}, h("div", { class: row.value < 0 ? "effect negative" : "effect", "--size": size(row) })),
    h("td", {}, number(row.value, 5)),
    h("td", {}, number(row.error, 3)),
    h("td", {}, number(row.p, 2)),
  )));
  const options = coefficients.length || !job ? [] : optionChips(job);
  say("#model-title", options.length ? "Options" : "Coefficients");
  show($("#options"), options);
  const some = coefficients.length < parameters ? `the largest ${coefficients.length} of ${count(parameters)}` : count(parameters);
  say("#model-about", coefficients.length ? joined(some, "on the columns’ own scales") : "");
  const pending = !job || isUnfinished(job) || (job.has_result && !job.result && !job.fault);
  say("#no-model", coefficients.length ? ""
    : parameters ? `A network of ${count(parameters)} parameters. The model file has them.`
    : pending ? "The coefficients appear here when a job ends." : "This job gave no model.");
  const scores = Object.entries(holdout).map(([name, value]) => optionText([name, Number.isInteger(value) ? count(value) : number(value)]));
  show($("#notes"), [scores.length > 0 && `held out: ${scores.join(", ")}`, ...notes.filter((note) => note !== caveat(job))].map((note) => note && h("li", {}, note)));
}
