/** @import { Context, Ticket } from "./types.ts" */
import { call } from "./api.js";
import { h } from "./dom.js";
import { ticketPage } from "./ticket.js";
import { actions, badge, card, chosenScopes, field, form, pagedTable, scopePicker, small, submit } from "./widgets.js";
import { count, day, signed } from "./words.js";

/** @param {Context} context */
export async function approvalsPage(context) {
  if (context.id) return ticketPage(context);
  const cells = (/** @type {Ticket} */ ticket) => [
    [
      h("a", { href: context.link(`approvals/${ticket.ticket}`) }, ticket.purpose),
      small(`${ticket.ticket} · ${signed(ticket.requested)}`),
    ],
    day(ticket.cutoff),
    count(ticket.preview.expired),
    badge(ticket.status),
  ];
  const headings = ["Purpose", "Rows before", "#Rows", "Status"];
  const list = await pagedTable(`${context.base}/tickets`, headings, cells, "Nobody has requested a prune.");
  return h("div", { class: "columns" }, context.can("prune") && requesting(context), card("Requests", list));
}

/** @param {Context} context */
function requesting({ base, link }) {
  const requestForm = form(
    async (values, data) => {
      /** @type {Ticket} */
      const { ticket } = await call("POST", `${base}/tickets`, { ...values, scopes: chosenScopes(data) });
      location.assign(link(`approvals/${ticket}`));
    },
    field("Delete rows before", { name: "beforeDate", type: "date", required: true }, "Midnight UTC."),
    scopePicker("With none ticked, it covers the scopes that are not kept forever."),
    field("Purpose", { name: "purpose", required: true }),
    field("Incident or case (optional)", { name: "incident" }),
    field("Backup that you confirmed (optional)", { name: "backup" }),
    actions(submit("Request approval")),
  );
  return card(
    "Request a prune",
    h("p", { class: "quiet" }, "Nothing is deleted until someone else approves."),
    requestForm,
  );
}
