// The list of jobs, the charts' legend and the events. `shown` are the jobs on the charts, the chosen one first.

import { $, clock, day, h, joined, moment, say, show, words } from "./dom.js";
import { COLOURS, addressOf } from "./feed.js";
import { caveat, differences, hasCurves, method, optionText, verdict } from "./naming.js";

const NOTHING = h("li", { class: "empty" }, "None yet.");
const tinted = (job) => ({ "--tint": job.colour && `var(${job.colour})` });

export function drawJobs(jobs, shown) {
  const isFull = shown.length >= COLOURS;
  const canCompare = shown.length > 0 && hasCurves(shown[0]);
  say("#jobs-about", isFull ? `the charts hold ${COLOURS} jobs; untick one to add another` : canCompare && "tick to compare");
  $("#jobs-about").className = isFull ? "full" : "";
  show($("#jobs ul"), jobs.length ? jobs.map((listed) => {
    const job = shown.find((one) => one.id === listed.id) ?? listed;
    const isShown = job !== listed;
    const isChosen = job === shown[0];
    const compares = canCompare && hasCurves(job);
    const disabled = isChosen || !compares || (isFull && !isShown) ? "" : null;
    const { tone, text } = verdict(job);
    const details = differences(job, jobs.filter((other) => other.kind === job.kind)) || subject(job);
    return h("li", { key: job.id, class: isChosen ? "chosen" : "", ...tinted(job) },
      h("input", { type: "checkbox", class: compares ? "" : "unused", value: job.id, checked: isShown, disabled, "aria-label": `Compare job ${job.id}` }),
      h("a", { href: addressOf(job), "aria-current": isChosen ? "true" : null },
        h("span", { class: `pill ${tone}` }, text), h("b", {}, method(job)), h("bdi", {}, details),
        h("small", {}, joined(job.submitted && moment(job.submitted), job.id, caveat(job) && "not the pooled fit"))),
    );
  }) : [NOTHING]);
  revealChosen();
}

let revealed = null;

/** Scroll the list, and not the page, to a job that has just been chosen. */
function revealChosen() {
  const [list, line] = [$("#jobs ul"), $("#jobs .chosen")];
  if (!line || line === revealed) return;
  revealed = line;
  list.scrollTop = Math.min(line.offsetTop, Math.max(list.scrollTop, line.offsetTop + line.offsetHeight - list.clientHeight));
}

const subject = (job) => Object.entries(job.options).filter(([name]) => ["formula", "target", "by", "where"].includes(name)).map(optionText).join(", ");

/** Each job's method; then, as far as it takes to tell them apart, its own options and its id. */
function labels(jobs) {
  const short = jobs.map((job) => joined(method(job), differences(job, jobs.filter((other) => method(other) === method(job)))));
  return short.map((label, i) => joined(label, short.indexOf(label) !== short.lastIndexOf(label) && jobs[i].id));
}

export function drawLegend(shown) {
  show($("#shown"), labels(shown).map((label, i) => h("li", { class: "stroke", ...tinted(shown[i]) }, h("bdi", {}, label))));
}

export function drawEvents(shown) {
  const events = shown.flatMap((job) => job.events.map(([time, kind, text]) => ({ time, kind, text, job }))).reverse();
  events.sort((a, b) => b.time - a.time);
  show($("#events ul"), events.length ? events.flatMap(({ time, kind, text, job }, i) => [
    (i === 0 || day(time) !== day(events[i - 1].time)) && h("li", { class: "day" }, day(time)),
    h("li", { class: `event-${kind}`, ...tinted(job) }, h("time", {}, clock(time)), h("span", {}, eventText(job, kind, text))),
  ]) : [NOTHING]);
}

function eventText(job, kind, text) {
  if (kind === "started") return `${method(job)} on ${text}`;
  if (kind === "ended") return `${method(job)} ${text.replace(/^\w+/, words)}`;
  return text;
}
