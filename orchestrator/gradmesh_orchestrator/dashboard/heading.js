// The top of the page: which job this is, how it stands, and all that its reader must know first.

import { $, count, h, joined, moment, say, show } from "./dom.js";
import { addressOf, feed, pathOf, pinned } from "./feed.js";
import { caveat, hasSucceeded, isUnfinished, method, stateName, verdict } from "./naming.js";

const OTHERS = 2; // unfinished jobs that get a line under the heading

export function drawHeading(job) {
  const isStale = feed.trouble && job && isUnfinished(job);
  const state = job && (isStale ? { tone: "unknown", text: `was ${stateName(job.state)}` } : verdict(job));
  say("#title", job ? method(job) : feed.now.unknown ? "No such job" : feed.heard && !pinned() ? "No job yet" : "Connecting");
  say("#state", state?.text);
  $("#state").className = `pill ${state?.tone}`;
  $("#state").hidden = !job;
  $("#caveat").hidden = !(job && caveat(job));
  say("#about", job ? about(job) : feed.now.unknown ?? (feed.heard && "gradmesh submit starts one"));
  $("#follow").hidden = !pinned() || pinned() === feed.now.current;
  $("#download").hidden = !job || !hasSucceeded(job) || Boolean(feed.trouble);
  if (job) {
    say("#download", job.kind === "fit" ? "Download model" : "Download result");
    $("#download").href = `${pathOf(job)}/model`;
    $("#download").className = caveat(job) ? "" : "primary";
  }
  document.title = joined(feed.trouble ? "no answer" : state?.text, "gradmesh");
}

function about({ id, kind, options, operator, submitted, result }) {
  const subject = options.formula ?? options.target ?? options.objective ?? (kind === "fit" && options.event);
  const model = subject && `${result?.family ?? ""} model of ${subject}`.trim();
  return joined(model, `job ${id}`, operator && `by ${operator}`, submitted && moment(submitted));
}

export function drawNotices(job) {
  notice("#offline", offline());
  const message = job?.fault ?? (feed.trouble && job && isUnfinished(job) ? "" : job?.message);
  notice("#banner", message);
  $("#banner").classList.toggle("grave", Boolean(job) && ["failed", "diverged", "damaged"].includes(verdict(job).tone));

  const warnings = [job && caveat(job), ...(job?.result?.warnings ?? [])].filter(Boolean);
  show($("#warnings"), warnings.map((warning) => h("li", {}, h("b", {}, "Warning"), h("bdi", {}, warning))));
  $("#warnings").hidden = !warnings.length;

  const news = feed.trouble ? [] : newsOfOthers(job);
  show($("#others"), news);
  $("#others").hidden = !news.length;
}

function notice(selector, text) {
  say(selector, text);
  $(selector).hidden = !text;
}

function offline() {
  if (feed.trouble === "token") return "The token has changed. Open this page again with ?token= and the new one.";
  const asOf = feed.heard ? ` This is what it last said, on ${moment(feed.heard)}.` : "";
  return feed.trouble && `The orchestrator does not answer.${asOf}`;
}

/** Another job that has just failed, runs or waits would otherwise show only far down the page. */
function newsOfOthers(shown) {
  const others = feed.now.jobs.filter((job) => job.id !== shown?.id);
  const [newest] = feed.now.jobs;
  const hasFailed = others.includes(newest) && newest.state === "failed" && !pinned();
  const urgency = (job) => (job.needs_approval ? 0 : ["running", "paused", "queued"].indexOf(job.state) + 1);
  const unfinished = others.filter(isUnfinished).reverse().sort((a, b) => urgency(a) - urgency(b));
  const line = (job) => h("li", {},
    h("span", { class: `pill ${job.state}` }, stateName(job.state)),
    h("a", { href: addressOf(job) }, `${method(job)}, job ${job.id}`),
    h("bdi", {}, job.message));
  const more = unfinished.length - OTHERS;
  return [hasFailed && line(newest), ...unfinished.slice(0, OTHERS).map(line), more > 0 && h("li", {}, `and ${count(more)} more in the list of jobs`)].filter(Boolean);
}
