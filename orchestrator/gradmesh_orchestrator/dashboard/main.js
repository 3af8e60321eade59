// Draws the job that the reader has chosen, whenever there is news or the reader asks for another view.

import { drawCurves, view } from "./curves.js";
import { $ } from "./dom.js";
import { feed, refresh, shownJobs, ticks } from "./feed.js";
import { drawFindings } from "./findings.js";
import { drawGraph } from "./graph.js";
import { drawHeading, drawNotices } from "./heading.js";
import { drawEvents, drawJobs, drawLegend } from "./jobs.js";
import { drawModel, drawSites, drawTiles } from "./panels.js";

const BUSY = ["preparing", "training", "slow"];
let drawingTime = 0; // milliseconds, of the latest drawing

/** The orchestrator gives a site's state in the jobs that run, which need not include the one on the page. */
function stateIn(job, state) {
  if (feed.trouble) return "unknown";
  if (!state) return job.state === "queued" ? "absent" : "gone";
  if (BUSY.includes(state) && job?.state !== "running") return "other-job";
  return state === "training" && job.kind !== "fit" ? "working" : state;
}

/** The job's own sites, and the federation's others. A job for any sites has none until it starts. */
function sitesOf(job) {
  const states = new Map(feed.now.sites.map((site) => [site.name, site.state]));
  const own = job?.sites ?? [];
  const longest = Math.max(...own.map((site) => site.compute ?? 0));
  const slowest = own.length > 1 && longest > 0 && own.find((site) => site.compute === longest);
  const names = new Set(own.map((site) => site.name));
  return {
    own: own.map((site, i) => ({
      ...site,
      rows: job.result?.sites[i].rows ?? site.rows,
      state: stateIn(job, states.get(site.name)),
      slowest: site === slowest,
    })),
    others: feed.now.sites.filter(({ name }) => !names.has(name)).map(({ name, state }) => ({ name, state: stateIn(null, state) })),
  };
}

function draw() {
  const began = performance.now();
  const shown = shownJobs();
  const [job] = shown;
  const { own, others } = sitesOf(job);
  drawHeading(job);
  drawNotices(job);
  drawTiles(job, own, !feed.trouble);
  drawGraph(job, own.length ? own : others);
  drawSites([...own, ...others]);
  drawModel(job);
  drawFindings(job);
  drawJobs(feed.now.jobs, shown);
  drawLegend(shown);
  drawEvents(shown);
  if ($("#convergence").offsetWidth) drawCurves(shown, draw);
  drawingTime = performance.now() - began;
}

/** The agents may share this machine, so a page that is slow to draw is drawn less often. */
async function poll() {
  if (!document.hidden) await refresh().catch(() => {}); // the next refresh reports it
  setTimeout(poll, Math.min(3000, Math.max(1000, 80 * drawingTime)));
}

/** The page answers at once from what it has, since the orchestrator may be slow to. */
function redraw() {
  draw();
  refresh();
}

function on(selector, tag, change) {
  $(selector).addEventListener("click", (event) => {
    const target = event.target.closest(tag);
    if (!target) return;
    change(target);
    redraw();
  });
}

on("#axis", "button", (button) => Object.assign(view, { axis: button.value, range: null }));
on("#log", "button", () => Object.assign(view, { log: !view.log, range: null }));
on("#unzoom", "button", () => (view.range = null));
on("#jobs", "input", (box) => ticks.set(box.value, box.checked));
on("#theme", "button", () => {
  localStorage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  setTheme();
});
addEventListener("hashchange", () => {
  view.range = null;
  scrollTo(0, 0);
  redraw();
});

const dark = matchMedia("(prefers-color-scheme: dark)");
function setTheme() {
  document.documentElement.dataset.theme = localStorage.theme ?? (dark.matches ? "dark" : "light");
}
dark.addEventListener("change", () => {
  setTheme();
  draw();
});
setTheme();
feed.onChange = draw;
poll();
