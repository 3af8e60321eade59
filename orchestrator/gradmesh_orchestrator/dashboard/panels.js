// The heading, the figures and the lists.

import { $, bytes, clock, count, counted, duration, h, joined, number, say, show, words } from "./dom.js";

const METHODS = { auto: "Automatic method", gt: "Gradient tracking", newton: "Newton", lbfgs: "L-BFGS", local: "Local descent" };
const STUDIES = { describe: "Describe", evaluate: "Evaluate", survival: "Survival" };
const UNSORTED = 12; // sites, past which those that need attention come first
const sum = (items, key) => items.reduce((total, item) => total + (item[key] ?? 0), 0);
const flag = ([name, value]) => `${words(name)} ${value}`;

function method(job) {
  if (job.kind !== "fit") return STUDIES[job.kind] ?? job.kind;
  const name = job.result?.algorithm ?? job.options.algorithm ?? "auto";
  return Object.hasOwn(METHODS, name) ? METHODS[name] : /^(gt|dgd|dsgd)/.test(name) ? name.toUpperCase() : name;
}

/** The options in which a job differs from any of these. */
function differences(job, jobs) {
  const own = ([name, value]) => !["algorithm", "iterations"].includes(name) && jobs.some((other) => other.options[name] !== value);
  const first = ([name]) => ["formula", "where"].indexOf(name) + 1 || 3;
  return Object.entries(job.options).filter(own).sort((a, b) => first(a) - first(b)).map(flag).join(", ");
}

export function drawHeading(job, following) {
  const subject = job?.options.formula ?? job?.options.target ?? job?.options.objective ?? (job?.kind === "fit" && job.options.event);
  say("#title", job ? method(job) : "No job yet");
  say("#state", job ? words(job.state) : "");
  say("#about", job
    ? joined(subject && `${job.result?.family ?? ""} model of ${subject}`.trim(), `job ${job.id}`, `by ${job.operator}`)
    : "gradmesh submit starts one");
  $("#state").className = `pill ${job?.state}`;
  $("#state").hidden = !job;
  $("#follow").hidden = following;
  $("#download").hidden = !["converged", "completed"].includes(job?.state);
  say("#download", job?.kind === "fit" ? "Download model" : "Download result");
  $("#download").href = `data/jobs/${job?.id}/model`;
  document.title = joined(job && words(job.state), "gradmesh");
}

export function drawBanner(text, grave) {
  say("#banner", text);
  $("#banner").hidden = !text;
  $("#banner").className = grave ? "grave" : "";
}

export function drawWarnings(job) {
  const warnings = job?.result?.warnings ?? [];
  show($("#warnings"), warnings.map((warning) => h("li", {}, h("b", {}, "Warning"), h("bdi", {}, warning))));
  $("#warnings").hidden = !warnings.length;
}

export function drawTiles(job, sites) {
  const { measures = {}, result, options = {} } = job ?? {};
  const pace = result ? result.rounds / result.seconds : job?.message ? (job.pace == null ? null : 0) : job?.pace;
  const rounds = result?.rounds ?? job?.rounds ?? measures.rounds;
  const sent = job?.links && sum(sites, "sent");
  // Only gossip depends on the graph. Until a job ends, the nodes' disagreement is the sign of it.
  const gossips = job?.lambda != null && (result?.gossiped ?? (measures.agreement_error > 0 && options.algorithm !== "local"));
  const tile = (name, value, note) => h("div", {}, h("dt", {}, name), h("dd", {}, value), h("dd", { class: "note" }, note || " "));
  const traffic = tile("Traffic", bytes(sent || null), sent && `${bytes(sent / sites.length)} from each site`);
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
    h("td", { title: site.name }, h("div", { class: "name" }, h("bdi", {}, site.name), site.slowest && h("mark", {}, "slowest"))),
    h("td", {}, h("span", { class: `dot ${site.state}` }, site.state)),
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
    h("td", { title: row.name }, h("div", { class: "name" }, h("bdi", {}, row.name))),
    h("td", {}, h("div", { class: row.value < 0 ? "effect negative" : "effect", "--size": size(row) })),
    h("td", {}, number(row.value, 5)),
    h("td", {}, number(row.error, 3)),
    h("td", {}, number(row.p, 2)),
  )));
  const options = coefficients.length ? [] : Object.entries(job?.options ?? {});
  say("#model-title", options.length ? "Options" : "Coefficients");
  show($("#options"), options.map(([name, value]) => h("li", {}, h("small", {}, words(name)), h("bdi", {}, value))));
  const some = coefficients.length < parameters ? `the largest ${coefficients.length} of ${count(parameters)}` : count(parameters);
  say("#model-about", coefficients.length ? joined(some, "on the columns’ own scales") : "");
  const pending = !job || ["queued", "running"].includes(job.state) || (job.has_result && !job.result);
  say("#no-model", coefficients.length ? ""
    : parameters ? `A network of ${count(parameters)} parameters. The model file has them.`
    : pending ? "The coefficients appear here when a job ends." : "This job gave no model.");
  const scores = Object.entries(holdout).map(([name, value]) => flag([name, Number.isInteger(value) ? count(value) : number(value)]));
  show($("#notes"), [scores.length > 0 && `held out: ${scores.join(", ")}`, ...notes].map((note) => note && h("li", {}, note)));
}

/** `shown` are the jobs on the charts, with the chosen one first. */
export function drawJobs(jobs, shown) {
  show($("#jobs ul"), jobs.length ? jobs.map((listed) => {
    const job = shown.find((one) => one.id === listed.id) ?? listed;
    const compares = job !== shown[0] && job.kind === "fit" && shown[0]?.kind === "fit";
    const box = { type: "checkbox", value: job.id, checked: job !== listed, disabled: compares ? null : "" };
    return h("li", { class: job === shown[0] ? "chosen" : "", "--tint": job.colour && `var(${job.colour})` },
      h("input", { ...box, "aria-label": `Compare job ${job.id}` }),
      h("button", { value: job.id, title: joined(`job ${job.id}`, ...Object.entries(job.options).map(flag)) },
        h("b", {}, method(job)), h("small", {}, joined(job.kind === "fit" && "fit", clock(job.submitted), differences(job, jobs)))),
      h("span", { class: `pill ${job.state}` }, words(job.state)),
    );
  }) : [h("li", { class: "empty" }, "None yet.")]);

  const twin = (job) => shown.some((other) => other !== job && method(other) === method(job));
  show($("#shown"), shown.map((job) =>
    h("span", { class: "stroke", "--tint": `var(${job.colour})` }, joined(method(job), twin(job) && (differences(job, shown) || clock(job.submitted))))));

  const events = shown.flatMap((job) => job.events.map(([time, kind, text]) => ({ time, kind, text, job })));
  show($("#events ul"), events.length ? events.sort((a, b) => b.time - a.time).map(({ time, kind, text, job }) =>
    h("li", { class: `event-${kind}`, "--tint": `var(${job.colour})` }, h("time", {}, clock(time)),
      h("span", {}, { started: `${method(job)} on `, ended: `${method(job)} ` }[kind], text)),
  ) : [h("li", { class: "empty" }, "None yet.")]);
}
