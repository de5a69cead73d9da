/** @import { Context, Hold, Recorded } from "./types.ts" */
import { call } from "./api.js";
import { h } from "./dom.js";
import {
  actions,
  ask,
  badge,
  button,
  card,
  choice,
  chosenScopes,
  field,
  form,
  notice,
  pagedTable,
  recordedNotice,
  scopePicker,
  small,
  submit,
} from "./widgets.js";
import { day, scopeNames, signed } from "./words.js";

/** @param {Context} context */
export async function holdsPage(context) {
  const cells = (/** @type {Hold} */ hold) => [
    [h("strong", {}, hold.placed.reason), small(`${hold.id} · ${signed(hold.placed)}`)],
    [scopeNames(hold.scopes), small(coverage(hold))],
    standing(context, hold),
  ];
  const list = await pagedTable(
    `${context.base}/holds`,
    ["Reason", "Covers", "Status"],
    cells,
    "There are no legal holds.",
  );
  return h("div", { class: "columns" }, context.can("hold") && placing(context), card("Legal holds", list));
}

/** @param {Hold} hold */
function coverage({ from, until, tenant, party }) {
  const dates = [from && `from ${day(from)}`, until && `until ${day(until)}`].filter(Boolean).join(" ");
  return [
    `Rows ${dates || "of any age"}`,
    !tenant && ", of all tenants",
    party === "platform" && " · hidden from the tenant",
  ];
}

/**
 * @param {Context} context
 * @param {Hold} hold
 */
function standing({ base, can, refresh }, hold) {
  if (hold.released) return [badge("released"), small(signed(hold.released)), small(hold.released.reason)];
  const release = () =>
    ask(
      { title: `Release ${hold.id}?`, label: "Release hold", danger: true },
      async ({ reason }) => {
        await call("POST", `${base}/holds/${hold.id}/release`, { reason });
        await refresh(notice("good", `Released ${hold.id}.`));
      },
      h("p", {}, "The next run will delete any expired rows that only this hold protects."),
      field("Reason for the release", { name: "reason", required: true }),
    );
  return h("div", { class: "spread" }, badge("in force"), can("hold") && hold.tenant && button("Release", release));
}

/** @param {Context} context */
function placing({ base, refresh, session }) {
  const holdForm = form(
    async ({ reason, from, until }, data) => {
      const request = { reason, from, until, scopes: chosenScopes(data), allowUnknown: data.has("allowUnknown") };
      /** @type {Hold & Recorded} */
      const hold = await call("POST", `${base}/holds`, request);
      await refresh(recordedNotice(hold, `Placed ${hold.id}. Nothing that it covers can be deleted.`));
    },
    field("Reason", { name: "reason", required: true }, "The case or request. The ledger keeps it for good."),
    h(
      "div",
      { class: "pair" },
      field("Rows from", { name: "from", type: "date" }),
      field("Rows until", { name: "until", type: "date" }),
    ),
    small("Whole days in UTC. Leave a date empty for no limit."),
    scopePicker("With none ticked, it covers all scopes."),
    session.staff && choice("Allow an unknown tenant", h("input", { type: "checkbox", name: "allowUnknown" })),
    actions(submit("Place hold")),
  );
  return card(
    "Place a hold",
    h("p", { class: "quiet" }, "A hold beats every policy and prune, until it is released."),
    holdForm,
  );
}
