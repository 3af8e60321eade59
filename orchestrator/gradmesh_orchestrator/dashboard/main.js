// Asks the orchestrator for its state, and draws the job that the reader has chosen.

import { drawCurves } from "./curves.js";
import { $, joined } from "./dom.js";
import { drawFindings } from "./findings.js";
import { drawGraph } from "./graph.js";
import { drawBanner, drawHeading, drawJobs, drawModel, drawSites, drawTiles, drawWarnings } from "./panels.js";

const COLOURS = 8; // and so the most jobs on one chart
const COMPARED = 4; // earlier jobs on the same problem that are overlaid unasked
const choice = { job: null, ticks: new Map(), axis: "iteration" }; // with no job, follow the current one
const known = new Map(); // by id: the detail, the stored pages and the colour of each job on the charts
let now = { sites: [], jobs: [] };
let offline = "";

async function get(path) {
  const reply = await fetch(`data/${path}`, { signal: AbortSignal.timeout(60_000) });
  if (!reply.ok) throw Object.assign(new Error(path), { status: reply.status });
  return reply.json();
}

/** The listed jobs that belong on the charts, with the chosen one first. */
function wanted({ jobs, current }) {
  const byId = (id) => jobs.find((job) => job.id === id);
  const chosen = byId(choice.job) ?? byId(current) ?? jobs[0];
  const others = jobs.filter((job) => job !== chosen && job.kind === "fit" && chosen.kind === "fit");
  const alike = others.filter((job) => job.problem === chosen.problem && job.has_result && job.state !== "diverged");
  const ticked = (job) => choice.ticks.get(job.id) ?? alike.slice(0, COMPARED).includes(job);
  return chosen ? [chosen, ...others.filter(ticked)].slice(0, COLOURS) : [];
}

async function load() {
  const fresh = await get("now");
  const jobs = wanted(fresh);
  const details = await Promise.all(jobs.map((job, place) => {
    const held = known.get(job.id)?.detail;
    return place > 0 && held?.state === job.state && job.state !== "running" ? held : get(`jobs/${job.id}`);
  }));
  now = fresh;
  for (const id of known.keys()) if (!jobs.some((job) => job.id === id)) known.delete(id);
  for (const detail of details.toSorted((a, b) => a.submitted - b.submitted)) {
    const free = [...Array(COLOURS).keys()].find((k) => ![...known.values()].some((entry) => entry.colour === k));
    const entry = known.get(detail.id) ?? { colour: free, asked: new Set() };
    known.set(detail.id, Object.assign(entry, { detail }));
    if (detail.has_result) loadStored(entry, "result");
    if (detail === details[0] && detail.topology && !detail.links) loadStored(entry, "graph");
  }
}

/** These pages take a moment to make and never change, so nothing waits for them. */
async function loadStored(entry, page) {
  if (entry.asked.has(page)) return;
  entry.asked.add(page);
  try {
    entry[page] = await get(`jobs/${entry.detail.id}/${page}`);
  } catch {
    setTimeout(() => entry.asked.delete(page), 10_000);
  }
  draw();
}

/** A job's sites as they are now, or all the federation's if it has none yet. */
function sitesOf(job) {
  if (!job?.topology) return now.sites;
  const states = new Map(now.sites.map((site) => [site.name, site.state]));
  const longest = Math.max(...job.sites.map((site) => site.compute ?? 0));
  const slowest = job.sites.length > 1 && longest > 0 && job.sites.find((site) => site.compute === longest);
  return job.sites.map((site, i) => ({
    ...site,
    rows: job.result?.sites[i].rows ?? site.rows,
    state: states.get(site.name) ?? "gone",
    slowest: site === slowest,
  }));
}

function draw() {
  const shown = wanted(now).filter((job) => known.has(job.id)).map((listed) => {
    const { detail, result, graph, colour } = known.get(listed.id);
    return { ...detail, ...graph, result, curve: result?.curve ?? detail.curve, colour: `--series-${colour}` };
  });
  const [job] = shown;
  const sites = sitesOf(job);
  const next = job?.state !== "running" && now.jobs.findLast((one) => one.state === "queued");
  const failed = job?.message && !["queued", "running"].includes(job.state);
  const held = now.jobs.findLast((one) => one.needs_approval && one.id !== job?.id);
  const own = job?.message || (next && next !== held ? `the next job is ${next.message}` : "");
  drawBanner(offline || joined(own, held && `job ${held.id} is ${held.message}`), offline || failed);
  drawHeading(job, !choice.job);
  drawWarnings(job);
  drawTiles(job, sites);
  drawGraph(job, sites);
  const inJob = new Set(sites.map((site) => site.name));
  drawSites([...sites, ...now.sites.filter((site) => !inJob.has(site.name))]);
  drawModel(job);
  drawFindings(job);
  drawJobs(now.jobs, shown);
  if ((job?.kind ?? "fit") === "fit") drawCurves(shown, choice.axis);
  for (const button of $("#axis").children) button.ariaPressed = button.value === choice.axis;
}

let queue = Promise.resolve();

/** One at a time, so that no old answer replaces a newer. Gives the milliseconds spent drawing. */
function refresh() {
  queue = queue.catch(reportError).then(async () => {
    try {
      await load();
      offline = "";
    } catch (error) {
      offline = error.status === 401
        ? "the token has changed; open this page again with ?token= and the new one"
        : "the orchestrator does not answer; this is the last that it said";
    }
    const began = performance.now();
    draw();
    return performance.now() - began;
  });
  return queue;
}

/** The agents may share this machine, so a page that is slow to draw is drawn less often. */
async function poll() {
  const spent = document.hidden ? 0 : await refresh().catch(() => 0);
  setTimeout(poll, Math.min(3000, Math.max(1000, 80 * spent)));
}

function on(selector, tag, change) {
  $(selector).addEventListener("click", (event) => {
    const target = event.target.closest(tag);
    if (!target) return;
    change(target);
    refresh();
  });
}

on("#axis", "button", (button) => (choice.axis = button.value));
on("#jobs", "input", (box) => choice.ticks.set(box.value, box.checked));
on("#jobs", "button", (button) => {
  choice.job = button.value === now.current ? null : button.value;
  if (now.jobs.find((job) => job.id === button.value).kind !== "fit") scrollTo(0, 0); // to its results
});
on("#follow", "button", () => (choice.job = null));
on("#theme", "button", () => setTheme((localStorage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark")));

const dark = matchMedia("(prefers-color-scheme: dark)");
function setTheme(chosen) {
  document.documentElement.dataset.theme = chosen ?? (dark.matches ? "dark" : "light");
}
dark.addEventListener("change", () => {
  setTheme(localStorage.theme);
  refresh();
});
setTheme(localStorage.theme);
poll();
