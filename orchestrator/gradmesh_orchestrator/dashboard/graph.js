// The sites and their links.

import { $, bytes, count, counted, duration, h, joined, say, show } from "./dom.js";
import { stateName } from "./naming.js";

const NAMED = 16; // sites, past which only those that need attention are named
const ROOMY = 8; // sites, past which a name has two lines at most
const LABELLED = 12; // links, past which traffic is shown by width alone

export function drawGraph(job, sites) {
  const links = job?.links ?? [];
  const { points, radius, round } = layout(sites.length, job?.topology ?? "", links);
  const most = Math.max(1, ...links.map((link) => link[2] ?? 0));
  const widest = Math.max(0.7, Math.min(3.5, 16 / Math.sqrt(links.length)));
  const bend = round && sites.length > NAMED;
  const broken = ([i, j, , down]) => job.state === "running" && (down || [i, j].some((k) => sites[k].state === "lost"));

  $("#links").style.setProperty("--ink", Math.max(0.12, Math.min(0.55, 6 / Math.sqrt(links.length))));
  show($("#links"), links.map((link) => {
    const [i, j, sent] = link;
    const look = { class: broken(link) ? "down" : "", "stroke-width": (widest * (0.35 + (0.65 * (sent ?? 0)) / most)).toFixed(1) };
    const tip = joined(`${sites[i].name} – ${sites[j].name}`, sent != null && bytes(sent), broken(link) && "down");
    return h("path", { d: line(points[i], points[j], bend), ...look }, h("title", {}, tip));
  }));
  show($("#traffic"), links.length > LABELLED ? [] : links.map((link) => {
    const [a, b] = [points[link[0]], points[link[1]]];
    const diameter = Math.hypot(a[0] + b[0], a[1] + b[1]) < 1 && links.length > 1;
    const t = diameter ? 0.32 : Math.hypot(...a) < 1 ? 0.62 : 0.5; // away from the centre, where links meet
    const at = { x: a[0] + t * (b[0] - a[0]), y: a[1] + t * (b[1] - a[1]) };
    return h("text", { ...at, class: broken(link) ? "down" : "" }, broken(link) ? "down" : link[2] ? bytes(link[2]) : "");
  }));

  const longest = Math.max(1e-9, ...sites.map((site) => site.compute ?? 0));
  const urgent = new Set(sites.filter((site) => ["lost", "slow"].includes(site.state)).slice(0, 3));
  show($("#nodes"), sites.map((site, i) => {
    const [x, y] = points[i];
    const out = Math.hypot(x, y) > 1 && round ? [x / Math.hypot(x, y), y / Math.hypot(x, y)] : [0, 1];
    const along = (distance) => out.map((part) => (part * distance).toFixed(1)).join(" ");
    const spoke = bend ? (24 * (site.compute ?? 0)) / longest : 0;
    const named = sites.length <= NAMED || urgent.has(site) || site.slowest;
    const tip = joined(site.name, stateName(site.state), site.rows && counted(site.rows, "row"), site.compute && `${duration(site.compute)} computing`);
    return h("g", { class: `node ${site.state}${site.slowest ? " slowest" : ""}`, transform: `translate(${x} ${y})` },
      h("title", {}, tip),
      bend && h("path", { d: `M${along(radius + 3)}L${along(radius + 3 + spoke)}`, "stroke-width": Math.min(4, radius * 1.2) }),
      h("circle", { class: "halo", r: named ? radius + 6 : 0 }),
      h("circle", { r: radius }),
      named && label(site.name, out, radius + (bend ? 34 : 11), sites.length > ROOMY),
    );
  }));

  fitView();

  const tally = Map.groupBy(sites, (site) => site.state);
  show($("#states"), [
    [...tally].map(([state, those]) => h("li", { class: `dot ${state}` }, `${count(those.length)} ${state === "other-job" ? "in another job" : state}`)),
    sites.some((site) => site.slowest) && h("li", { class: "dot ring" }, "slowest"),
    links.length > 0 && h("li", { class: "hint" }, bend ? "spokes: time computing" : "links: bytes, both ways"),
  ]);
  const all = job?.all_links ?? 0;
  say("#network-about", joined(job?.topology, all && counted(all, "link"), all > links.length && `${count(links.length)} drawn`));
}

/** The view grows to hold every name, and never shrinks past the usual size of a drawing. */
function fitView() {
  const box = $("#graph").getBBox();
  const half = (from, size, least) => Math.ceil(Math.max(least, 10 - from, from + size + 10));
  const [x, y] = [half(box.x, box.width, 215), half(box.y, box.height, 195)];
  $("#graph").setAttribute("viewBox", `${-x} ${-y} ${2 * x} ${2 * y}`);
}

function label(name, [dx, dy], distance, isCrowded) {
  const beside = Math.abs(dx) > (isCrowded ? 0.3 : 0.9); // otherwise above or below, where a name has more room
  const whole = wrapped(name, beside || isCrowded ? 13 : 18);
  const lines = isCrowded && whole.length > 2 ? [whole[0], `…${whole.at(-1)}`] : whole;
  const isAbove = !beside && dy < -0.1;
  const x = beside ? dx * distance : 0;
  const y = beside ? dy * distance : (isAbove ? -1 : 1) * (distance + 6);
  const raise = (lines.length - 1) * (beside ? 0.5 : isAbove);
  const anchor = beside ? (dx > 0 ? "start" : "end") : "middle";
  return h("text", { "text-anchor": anchor }, lines.map((text, i) => h("tspan", { x, y: y + 16 * (i - raise) }, text)));
}

/** A name's lines, broken after a dash or a space where it has one. */
const wrapped = (name, letters) => name.match(new RegExp(`.{1,${letters}}$|.{1,${letters - 1}}[-_. ]|.{${letters}}`, "gu"));

/** A chord of a crowded circle bends inward, and one between near places makes a loop that can be seen. */
function line(a, b, bend) {
  if (!bend) return `M${a}L${b}`;
  const pull = Math.max(0.25, 0.88 - Math.hypot(a[0] - b[0], a[1] - b[1]) / 380);
  return `M${a}Q${a.map((part, k) => (((part + b[k]) / 2) * pull).toFixed(1))} ${b}`;
}

/** A lattice for a grid, and otherwise a circle, with a star's hub at its centre. */
function layout(n, topology, links) {
  const rounded = (point) => point.map((part) => Math.round(part * 10) / 10);
  const places = [...Array(n).keys()];
  const columns = links.find(([i, j]) => i === 0 && j > 1)?.[1];
  if (topology === "grid" && columns) {
    const rows = Math.ceil(n / columns);
    const step = Math.min(380 / (columns - 1), 320 / (rows - 1), 170);
    const at = (i) => [((i % columns) - (columns - 1) / 2) * step, (Math.floor(i / columns) - (rows - 1) / 2) * step];
    return { points: places.map(at).map(rounded), radius: Math.min(13, step / 4), round: false };
  }
  const hub = n === 1 || (topology === "star" && n > 3) ? 1 : 0;
  const size = n === 4 ? 185 : 152;
  const at = (i) => {
    const angle = (2 * Math.PI * (i - hub - (n % 2 || hub ? 0 : 0.5))) / (n - hub);
    return i < hub ? [0, 0] : [size * Math.sin(angle), -size * Math.cos(angle)];
  };
  return { points: places.map(at).map(rounded), radius: Math.max(0.8, Math.min(13, 380 / n, 40 / Math.sqrt(n))), round: true };
}
