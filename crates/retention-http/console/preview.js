/** @import { DayCount, Periods, Preview, ScopePreview } from "./types.ts" */
import { call, refusedWith } from "./api.js";
import { ageChart, legend } from "./chart.js";
import { fill, h } from "./dom.js";
import { failureList } from "./history.js";
import { notice, small, table } from "./widgets.js";
import { capital, count, day, period, rows, SCOPES, time } from "./words.js";

/**
 * What these periods would delete, as far as it can be counted.
 * @param {Periods} document
 * @returns {Promise<Preview>}
 */
export async function fetchPreview(document) {
  try {
    return await call("POST", "audit/retention-policy/preview", document);
  } catch (error) {
    const partial = refusedWith(error, "preview_incomplete")?.preview;
    if (partial) return partial;
    throw error;
  }
}

/** The total, which is a lower bound if a table could not be counted. @param {Preview} preview */
export const total = (preview) => `${preview.failures.length ? "at least " : ""}${rows(preview.expired)}`;

/** The counts at once, and the charts when they come, since those read every row. @param {Preview} preview */
export function previewView(preview) {
  const charts = preview.scopes.map(() => h("div", {}, small("Counting…")));
  /** @type {Promise<DayCount[]>} */
  const ages = call("GET", "audit/ages");
  preview.scopes.forEach(async ({ scope, cutoff }, at) => {
    const draw = (/** @type {DayCount[]} */ all) =>
      ageChart(
        all.filter((count) => count.scope === scope),
        cutoff,
        preview.snapshotAt,
      );
    fill(charts[at], await ages.then(draw, () => small("The chart is not available now")));
  });
  const cells = preview.scopes.map((scope, at) => [
    [h("strong", {}, SCOPES[scope.scope]), terms(scope)],
    charts[at],
    h("span", { class: scope.expired > 0 && "loss" }, count(scope.expired)),
    count(scope.held),
  ]);
  return [
    h("p", {}, "The next run would delete ", h("strong", {}, total(preview)), "."),
    h("p", { class: "quiet" }, `Snapshot of ${time(preview.snapshotAt)}. Later writes change the counts.`),
    preview.failures.length > 0 &&
      notice("warning", "Some tables could not be counted.", failureList(preview.failures)),
    table(["Scope", "Rows by age", "#Would go", "#Due, but held"], cells),
    legend(),
  ];
}

/** @param {ScopePreview} scope */
function terms({ retentionDays, cutoff, communication }) {
  const both = communication && [communication.capConsumerRetentionDays, communication.backgroundJobRetentionDays];
  return [
    small(capital(period(retentionDays)), cutoff && ` · before ${day(cutoff)}`),
    both && small(`The longer of ${both.map(period).join(" and ")}`),
  ];
}
