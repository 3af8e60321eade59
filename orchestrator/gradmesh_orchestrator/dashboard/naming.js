// What jobs and their states are called.

import { words } from "./dom.js";

const METHODS = { auto: "Automatic method", gt: "Gradient tracking", newton: "Newton", lbfgs: "L-BFGS", local: "Local descent" };
const STUDIES = { describe: "Describe", evaluate: "Evaluate", survival: "Survival", unknown: "Unknown job" };
const STATES = { queued: "waiting", "other-job": "other job" };
const INEXACT = "this is not the pooled fit"; // how the result's note begins

export const stateName = (state) => STATES[state] ?? words(state);
export const isUnfinished = (job) => ["queued", "running", "paused"].includes(job.state);
export const hasCurves = (job) => job.kind === "fit" && Boolean(job.topology);
export const hasSucceeded = (job) => ["converged", "completed"].includes(job.state) && !job.fault;
export const optionText = ([name, value]) => `${words(name)} ${value}`;

export function method(job) {
  if (job.kind !== "fit") return STUDIES[job.kind] ?? job.kind;
  const name = job.result?.algorithm ?? job.options.algorithm ?? "auto";
  return Object.hasOwn(METHODS, name) ? METHODS[name] : /^(gt|dgd|dsgd)/.test(name) ? name.toUpperCase() : name;
}

/** Why a job's model is not the one that the pooled rows would give, if it is not. */
export function caveat(job) {
  const note = job.result?.notes.find((text) => text.startsWith(INEXACT));
  const isExpected = job.inexact && (isUnfinished(job) || hasSucceeded(job));
  return note ?? (isExpected ? `${INEXACT}: ${job.options.algorithm} stops short of it, as it has no tracking` : "");
}

/** The class and the text of a job's pill. Green is kept for a result that can be used as it is. */
export function verdict(job) {
  if (job.fault) return { tone: "damaged", text: "damaged" };
  return { tone: hasSucceeded(job) && caveat(job) ? "inexact" : job.state, text: stateName(job.state) };
}

/** The options in which a job differs from any of these. */
export function differences(job, jobs) {
  const differs = ([name, value]) => name !== "algorithm" && jobs.some((other) => other.options[name] !== value);
  const first = ([name]) => ["formula", "where"].indexOf(name) + 1 || 3;
  return Object.entries(job.options).filter(differs).sort((a, b) => first(a) - first(b)).map(optionText).join(", ");
}
