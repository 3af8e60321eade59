// The ticks of a chart's axes, as plain text: Plotly's own exponents need inline styles.

import { count, number } from "./dom.js";

const raised = (power) => String(power).replace(/./g, (sign) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[sign] ?? "⁻");

/** A log axis with about five labels. `label` words a tick, in place of a power of ten. */
export function logarithmic(values, label) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const decades = Math.log10(most) - Math.log10(least);
  if (decades < 0.7) return { type: "log", ...evenTicks(least, most) };
  const step = [1, 2, 3, 4, 5, 8, 10, 20, 50, 100, 200].find((size) => decades / size <= 6);
  const powers = Array.from({ length: 9 }, (_, k) => (Math.floor(Math.log10(least) / step) + k) * step);
  const tickvals = powers.flatMap((power) => (decades < 2 ? [1, 2, 5] : [1]).map((unit) => +`${unit}e${power}`));
  const plain = decades < 2 ? (value) => number(value, 1) : (_, k) => (powers[k] ? `10${raised(powers[k])}` : "1");
  return { type: "log", tickvals, ticktext: tickvals.map(label ?? plain) };
}

/** A few round numbers within a narrow range, each with the digits that tell it from the next. */
function evenTicks(least, most) {
  if (most - least <= most * 1e-12) return { tickvals: [most], ticktext: [number(most)] };
  const unit = 10 ** Math.floor(Math.log10((most - least) / 5));
  const step = unit * [1, 2, 5, 10].find((size) => (most - least) / (size * unit) <= 5.001);
  const tickvals = Array.from({ length: 7 }, (_, k) => (Math.floor(least / step) + k) * step).filter((value) => value > 0);
  const last = Math.floor(Math.log10(step) + 1e-9); // the place of the last digit that matters
  const text = (value) => {
    if (most >= 1e-3 && most < 1e7) return last < 0 ? value.toFixed(-last) : count(value);
    const digits = Math.max(0, Math.floor(Math.log10(value) + 1e-9) - last);
    return value.toExponential(digits).replace("-", "−").replace("+", "");
  };
  return { tickvals, ticktext: tickvals.map(text) };
}
