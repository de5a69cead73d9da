/** @import { DayCount } from "./types.ts" */
import { h, svg } from "./dom.js";
import { day, rows } from "./words.js";

const BARS = 44;
const HEIGHT = 30;
const DAY = 86_400_000;

/** The kinds of row, from the bottom of a bar to its top. */
const KINDS = { held: "Under a legal hold", past: "Past the cutoff", kept: "Within the period" };

export function legend() {
  const keys = Object.entries({ ...KINDS, cutoff: "Cutoff" }).map(([kind, label]) => h("span", { class: kind }, label));
  return h("div", { class: "legend" }, keys);
}

/**
 * One scope's rows by age, from the oldest on the left to now.
 * @param {DayCount[]} counts Oldest first.
 * @param {string | null} cutoff
 * @param {string} now
 */
export function ageChart(counts, cutoff, now) {
  if (!counts.length) return h("small", {}, "No rows");
  const end = Date.parse(now);
  const line = Date.parse(cutoff ?? now);
  const start = Math.min(Date.parse(counts[0].day), line);
  // Bars are whole days counted from the cutoff, so that none straddles it.
  const width = Math.max(1, Math.ceil((end - start) / DAY / BARS)) * DAY;
  const before = Math.ceil((line - start) / width);
  const bars = Array.from({ length: Math.max(1, before + Math.ceil((end - line) / width)) }, () => ({
    held: 0,
    past: 0,
    kept: 0,
  }));
  for (const count of counts) {
    const at = Math.floor((Date.parse(count.day) + DAY - 1 - line) / width) + before;
    const bar = bars[Math.max(0, Math.min(at, bars.length - 1))];
    bar.held += count.held;
    bar[cutoff && at < before ? "past" : "kept"] += count.rows - count.held;
  }
  const tallest = Math.max(...bars.map((bar) => bar.held + bar.past + bar.kept));
  const shapes = bars.map((bar, at) => {
    let y = HEIGHT;
    return Object.entries(bar).map(([kind, number]) => {
      const height = number && Math.max(1, (number / tallest) * (HEIGHT - 4));
      y -= height;
      return (
        number > 0 && svg("rect", { class: kind, x: at + 0.1, width: 0.8, y, height }, svg("title", {}, rows(number)))
      );
    });
  });
  const marker = cutoff && svg("line", { x1: before, x2: before, y1: 0, y2: HEIGHT });
  const label = `${rows(counts.reduce((sum, count) => sum + count.rows, 0))} since ${counts[0].day}`;
  const frame = { viewBox: `0 0 ${bars.length} ${HEIGHT}`, preserveAspectRatio: "none" };
  const axis = h("small", {}, h("span", {}, day(new Date(start).toISOString())), h("span", {}, "now"));
  return h("div", { class: "chart" }, svg("svg", { ...frame, role: "img", "aria-label": label }, shapes, marker), axis);
}
