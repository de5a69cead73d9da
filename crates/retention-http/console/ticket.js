/** @import { Act, Context, Page, Run, RunSummary, Ticket } from "./types.ts" */
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { runCard } from "./history.js";
import { actions, ask, badge, button, card, facts, field, notice, small, table, trouble } from "./widgets.js";
import { count, day, days, period, rows, SCOPES, signed, size, time } from "./words.js";

const POLL_MS = 700;

/** @param {Context} context */
export async function ticketPage(context) {
  const path = `${context.base}/tickets/${context.id}`;
  /** @type {Ticket} */
  const ticket = await call("GET", path);
  /** @type {Run[]} */
  const runs = await Promise.all(ticket.runs.map((id) => call("GET", `${context.base}/runs/${id}`)));
  const step = (/** @type {Act | null} */ act) => act && [signed(act), act.reason && small(act.reason)];
  const summary = facts({
    Status: badge(ticket.status),
    Deletes: `${rows(ticket.preview.expired)} of tenant ${ticket.tenant}`,
    "Older than": time(ticket.cutoff),
    Purpose: ticket.purpose,
    Incident: ticket.incident,
    Backup: ticket.backup ?? "None was confirmed",
    Requested: step(ticket.requested),
    Approved: step(ticket.approved),
    "Valid until": ticket.validUntil && time(ticket.validUntil),
    Rejected: step(ticket.rejected),
    "Signed off": step(ticket.verified),
  });
  const next = ticket.status === "executing" ? progress(context, ticket, path) : actions(steps(context, ticket, path));
  const details = h(
    "div",
    {},
    runs.map((run) => runCard(context, run)),
    plan(ticket),
  );
  return h("div", { class: "columns" }, card(ticket.ticket, summary, next), details);
}

/** @param {Ticket} ticket */
function plan({ preview, checks, holds, platformHolds = [] }) {
  const cells = checks.flatMap(({ scope, retentionDays, floorDays, undercut }) =>
    preview.scopes
      .filter((counted) => counted.scope === scope)
      .map(({ expired, held, oldest, newest, tables, estimatedBytes }) => [
        [h("strong", {}, SCOPES[scope]), small(tables.join(", "))],
        [
          h("span", { class: undercut && "loss" }, `${undercut ? "Undercuts" : "Respects"} ${period(retentionDays)}`),
          small(floorDays ? `Floor of ${days(floorDays)} met` : "No floor"),
        ],
        oldest && newest && [day(oldest), small(`to ${day(newest)}`)],
        [count(expired), expired > 0 && estimatedBytes > 0 && small(`about ${size(estimatedBytes)}`)],
        count(held),
      ]),
  );
  const inForce = [...holds, ...platformHolds].join(", ") || "none";
  return card(
    "Frozen plan",
    h("p", { class: "quiet" }, `Counted at ${time(preview.snapshotAt)}. The prune deletes no more rows than these.`),
    table(["Scope", "Policy", "Row dates", "#Would go", "#Due, but held"], cells),
    h("p", {}, `Legal holds in force then: ${inForce}.`),
  );
}

/**
 * What this person can do next.
 * @param {Context} context
 * @param {Ticket} ticket
 * @param {string} path
 */
function steps({ can, session, prunePath, refresh }, ticket, path) {
  const take = (/** @type {string} */ step) => async (/** @type {object} */ values) => {
    await call("POST", `${path}/${step}`, values);
    await refresh();
  };
  const prune = async () => {
    const command = { beforeDate: ticket.cutoff, scopes: ticket.scopes, approvalTicket: ticket.ticket };
    await call("POST", prunePath, command, { Prefer: "respond-async" }).then(
      () => refresh(),
      // A prune that began and failed has changed the ticket, so every outcome draws it again.
      (error) => refresh(trouble(error)),
    );
  };
  const stakes = () =>
    h(
      "p",
      {},
      "Up to ",
      h("strong", {}, rows(ticket.allowance)),
      ` of tenant ${ticket.tenant} will be deleted. That cannot be undone.`,
    );
  const validFor = () =>
    field("Valid for", { name: "validFor", value: "24h", required: true }, "Such as 4h or 7d; at most 30d.");
  const remark = () => field("Remark (optional)", { name: "reason" });

  const approve = () => ask({ title: "Approve this prune?", label: "Approve" }, take("approve"), stakes(), validFor());
  const reject = () => ask({ title: "Reject this prune?", label: "Reject" }, take("reject"), remark());
  const verify = () => ask({ title: "Sign off the result?", label: "Sign off" }, take("verify"), remark());
  const execute = () =>
    ask({ title: "Delete these rows?", label: `Delete ${rows(ticket.allowance)}`, danger: true }, prune, stakes());

  const isOwn = ticket.requested.actor.id.toLowerCase() === session.subject.trim().toLowerCase();
  const rejection = can("approve") && button("Reject", reject);
  switch (ticket.status) {
    case "requested":
      return can("approve") && !isOwn
        ? [rejection, button("Approve", approve, "primary")]
        : [small("It waits for someone else's approval. Send them this page's address."), rejection];
    case "approved":
      return [rejection, can("prune") && button(ticket.runs.length ? "Resume" : "Execute", execute, "danger")];
    case "finished":
      return can("approve") && button("Sign off", verify, "primary");
    default:
      return null;
  }
}

/**
 * Follows a prune, whoever started it, for as long as the page shows it.
 * @param {Context} context
 * @param {Ticket} ticket
 * @param {string} path
 */
function progress({ base, refresh }, ticket, path) {
  const bar = h("progress", { max: ticket.preview.expired || 1, "aria-label": "Rows deleted" });
  const words = h("div", { role: "status" }, "Deleting…");
  const poll = async () => {
    if (!bar.isConnected) return;
    try {
      /** @type {[Ticket, Page<RunSummary>]} */
      const [now, { items }] = await Promise.all([call("GET", path), call("GET", `${base}/runs?limit=1`)]);
      if (now.status !== "executing") return bar.isConnected && (await refresh());
      const run = items.find((run) => run.prune?.ticket === ticket.ticket && run.status !== "interrupted");
      bar.value = ticket.deleted + (run?.deleted ?? 0);
      const lost = "No prune is reporting on this ticket. If its process died, request a new ticket for the rest.";
      fill(words, run ? `Deleted ${count(bar.value)} of ${rows(ticket.preview.expired)}.` : notice("warning", lost));
    } catch (error) {
      fill(words, trouble(error));
    }
    setTimeout(poll, POLL_MS);
  };
  setTimeout(poll, POLL_MS);
  return h("div", {}, bar, words, small("It goes on if you close this page."));
}
