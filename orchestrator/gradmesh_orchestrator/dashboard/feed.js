// What the orchestrator has said, and which of its jobs the reader wants to see.

import { hasCurves } from "./naming.js";

export const COLOURS = 8; // and so the most jobs on one chart
const COMPARED = 4; // earlier jobs on the same problem that are overlaid unasked
const PATIENCE = 4000; // milliseconds without an answer, after which the page says so

export const ticks = new Map(); // by id: whether the reader has ticked or unticked a job
export const feed = {
  now: { sites: [], jobs: [] },
  heard: null, // when `now` came, in Unix time
  trouble: null, // "silence" or "token", while `now` may be out of date
  onChange() {},
};
const known = new Map(); // by id: the detail, the stored pages and the colour of each job on the charts
const rows = new Map(); // by id: how many rows a listed job used, once its result has said

/** The job that the address names. With none, the page follows the current job. */
export const pinned = () => new URLSearchParams(location.hash.slice(1)).get("job");
export const addressOf = (job) => `#job=${encodeURIComponent(job.id)}`;
export const pathOf = (job) => `data/jobs/${encodeURIComponent(job.id)}`;

async function get(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(60_000) });
  if (!reply.ok) throw Object.assign(new Error(await reply.text()), { status: reply.status });
  return reply.json();
}

/** The same options can fit other rows, if a site's data has changed or one method drops what another imputes. */
function isAlike(job, chosen) {
  const sameRows = !rows.has(job.id) || !rows.has(chosen.id) || rows.get(job.id) === rows.get(chosen.id);
  return job.problem === chosen.problem && sameRows && job.has_result && job.state !== "diverged";
}

/** The listed jobs that belong on the charts, with the chosen one first. */
function wanted({ jobs, current }) {
  const chosen = jobs.find((job) => job.id === (pinned() ?? current));
  if (!chosen || !hasCurves(chosen)) return chosen ? [chosen] : [];
  const others = jobs.filter((job) => job !== chosen && hasCurves(job));
  const alike = others.filter((job) => isAlike(job, chosen)).slice(0, COMPARED);
  const ticked = others.filter((job) => ticks.get(job.id));
  return [chosen, ...ticked, ...alike.filter((job) => !ticks.has(job.id))].slice(0, COLOURS);
}

/** All that is known of the wanted jobs. One that was chosen a moment ago has only its line in the list. */
export function shownJobs() {
  const jobs = wanted(feed.now);
  for (const id of known.keys()) if (!jobs.some((job) => job.id === id) && !feed.trouble) known.delete(id);
  return jobs.toSorted((a, b) => a.submitted - b.submitted).map((listed) => {
    const { detail, result, graph, fault, colour } = entryOf(listed, jobs);
    const curve = result?.curve ?? detail?.curve;
    return { sites: [], events: [], ...listed, ...detail, ...graph, result, fault, curve, colour: `--series-${colour}` };
  }).sort((a, b) => (b.id === jobs[0].id) - (a.id === jobs[0].id));
}

/** A job keeps its colour for as long as it is on the charts. */
function entryOf(job, jobs) {
  if (!known.has(job.id)) known.set(job.id, { asked: new Set() });
  const entry = known.get(job.id);
  const taken = jobs.filter((other) => other !== job).map((other) => known.get(other.id)?.colour);
  if (entry.colour == null || taken.includes(entry.colour)) {
    entry.colour = [...Array(COLOURS).keys()].find((colour) => !taken.includes(colour));
  }
  return entry;
}

async function load() {
  const now = await get("data/now");
  const id = pinned();
  if (id && !now.jobs.some((job) => job.id === id)) {
    try {
      now.jobs.push(await get(pathOf({ id }))); // it is older than those that are listed
    } catch (error) {
      if (error.status !== 404) throw error;
      now.unknown = id;
    }
  }
  const jobs = wanted(now);
  const details = await Promise.all(jobs.map((job, place) => {
    const held = known.get(job.id)?.detail;
    const isCurrent = held?.state === job.state && held.message === job.message && job.state !== "running";
    return place > 0 && isCurrent ? held : get(pathOf(job));
  }));
  Object.assign(feed, { now, heard: Date.now() / 1000, trouble: null });
  for (const id of rows.keys()) if (!now.jobs.some((job) => job.id === id)) rows.delete(id);
  for (const job of jobs.toSorted((a, b) => a.submitted - b.submitted)) {
    const entry = Object.assign(entryOf(job, jobs), { detail: details[jobs.indexOf(job)] });
    if (job === jobs[0] && entry.detail.topology && !entry.detail.links) loadStored(entry, "graph");
    if (entry.detail.has_result) loadStored(entry, "result");
  }
}

/** These pages take a moment to make and never change, so nothing waits for them. */
async function loadStored(entry, page) {
  if (entry.asked.has(page)) return;
  entry.asked.add(page);
  try {
    entry[page] = await get(`${pathOf(entry.detail)}/${page}`);
    if (entry.result) rows.set(entry.detail.id, entry.result.rows);
  } catch (error) {
    if (error.status === 410) entry.fault = error.message;
    else setTimeout(() => entry.asked.delete(page), 10_000);
  }
  feed.onChange();
}

let latest = Promise.resolve();

/** One at a time, so that no old answer replaces a newer. A late answer is still taken. */
export function refresh() {
  latest = latest.catch(reportError).then(async () => {
    const warning = setTimeout(() => {
      feed.trouble ??= "silence";
      feed.onChange();
    }, PATIENCE);
    try {
      await load();
    } catch (error) {
      feed.trouble = error.status === 401 ? "token" : "silence";
    }
    clearTimeout(warning);
    feed.onChange();
  });
  return latest;
}
