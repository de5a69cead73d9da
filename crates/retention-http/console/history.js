/** @import { Context, Failure, Run, RunSummary, Schedule } from "./types.ts" */
import { call } from "./api.js";
import { h } from "./dom.js";
import { actions, badge, button, card, facts, notice, pagedTable, small, table } from "./widgets.js";
import { count, rows, SCOPES, sentence, time } from "./words.js";

/** @param {Context} context */
export async function historyPage(context) {
  const { base, id, link } = context;
  if (id) return runCard(context, await call("GET", `${base}/runs/${id}`));
  /** @type {Schedule} */
  const schedule = await call("GET", "audit/schedule");
  const cells = (/** @type {RunSummary} */ run) => [
    [h("a", { href: link(`history/${run.id}`) }, time(run.startedAt)), small(run.id)],
    [run.prune ? `Prune on ${run.prune.ticket}` : "Retention run", small(`by ${run.actor.id}`)],
    [badge(run.status), run.error && small(cause(run.error))],
    deleted(run),
  ];
  const list = await pagedTable(
    `${base}/runs`,
    ["Started", "Kind", "Status", "#Deleted"],
    cells,
    "Nothing has run yet.",
  );
  const last = schedule.lastSuccess
    ? `It last succeeded at ${time(schedule.lastSuccess)}.`
    : "It has not succeeded yet.";
  const next = schedule.nextRun
    ? `Automatic cleanup runs next at ${time(schedule.nextRun)}.`
    : "Automatic cleanup is off.";
  return [
    schedule.overdue &&
      notice("warning", h("strong", {}, "Cleanup is overdue."), " Expired rows are being kept. Tell an operator."),
    card("Runs and prunes", h("p", { class: "quiet" }, `${next} ${last}`), list),
  ];
}

/** @param {RunSummary} run */
const deleted = (run) => `${count(run.deleted)}${run.exact ? "" : " (not exact)"}`;
/** @param {Failure} failure */
const cause = ({ table, message }) => (table ? `${table}: ${message}.` : sentence(message));
/** @param {Failure[]} failures */
export const failureList = (failures) =>
  h(
    "ul",
    {},
    failures.map((failure) => h("li", {}, cause(failure))),
  );

/**
 * @param {Context} context
 * @param {Run} run
 */
export function runCard({ base }, run) {
  const left = run.verification;
  const results = run.results.map((result) => [
    SCOPES[result.scope],
    result.table,
    time(result.cutoff),
    count(result.deleted),
  ]);
  return card(
    run.id,
    run.failures.length > 0 && notice("bad", "It did not do its whole job.", failureList(run.failures)),
    facts({
      Status: badge(run.status),
      Started: `${run.actor.id}, ${time(run.startedAt)}`,
      "Rows deleted": deleted(run),
      "Left for the next run": run.backlog.map((backlog) => `${rows(backlog.rows)} in ${backlog.table}`).join(", "),
      "Left before the cutoff":
        left &&
        `${count(left.leftHeld)} held, ${count(left.leftReferenced)} referred to, ${count(left.leftInOtherScopes)} kept by other scopes, ${count(left.leftDeletable)} still deletable`,
      "Oldest remaining row": left?.oldestRemaining && time(left.oldestRemaining),
    }),
    results.length > 0 && table(["Scope", "Table", "Rows before", "#Deleted"], results),
    run.status !== "running" &&
      actions(button("Open certificate", () => openCertificate(`${base}/certificates/${run.id}/page`))),
  );
}

/** A plain link could not carry a pasted token. @param {string} path */
async function openCertificate(path) {
  // Browsers allow a new tab only straight after the click.
  const tab = window.open();
  if (!tab) throw new Error("the browser blocked the new tab; allow pop-ups for this page");
  try {
    /** @type {string} */
    const page = await call("GET", path);
    tab.location.href = URL.createObjectURL(new Blob([page], { type: "text/html" }));
  } catch (error) {
    tab.close();
    throw error;
  }
}
