/** @import { Context, Periods, Policy, Preview, Recorded } from "./types.ts" */
import { call, refusedWith } from "./api.js";
import { fill, h, reveal } from "./dom.js";
import { fetchPreview, previewView, total } from "./preview.js";
import {
  actions,
  ask,
  button,
  card,
  choice,
  empty,
  form,
  notice,
  recordedNotice,
  small,
  submit,
  table,
} from "./widgets.js";
import { days, PERIODS, period } from "./words.js";

const PATH = "audit/retention-policy";
const NAMES = Object.keys(PERIODS);

/** @param {Context} context */
export async function policyPage(context) {
  try {
    /** @type {Policy} */
    const policy = await call("GET", PATH);
    const page = h("div", { class: "columns" });
    edit(context, page, policy, policy);
    return page;
  } catch (error) {
    if (refusedWith(error, "platform_tenant")) return empty("The platform follows the defaults, and has no policy.");
    throw error;
  }
}

/**
 * @param {Context} context
 * @param {HTMLElement} page
 * @param {Policy} saved The version that a save will expect.
 * @param {Periods} shown
 */
function edit(context, page, saved, shown) {
  const outcome = h("div");
  let edits = 0;
  const forgetPreview = () => {
    edits += 1;
    fill(
      outcome,
      card("Preview", empty("Preview the periods to see what they would delete. You can save after that.")),
    );
  };
  const editor = form(
    async (values) => {
      // An input that is switched off, for "forever", has no value.
      const periods = Object.fromEntries(NAMES.map((name) => [name, Number(values[name] ?? 0)]));
      const [document, asked] = [{ ...periods, expectedVersion: saved.version }, edits];
      const preview = await fetchPreview(document);
      if (asked !== edits) return;
      const save = () => confirmShorter(saved, periods, preview, () => store(document));
      const next = context.can("savePolicy")
        ? button("Save policy", save, "primary")
        : small("You may view, not save.");
      fill(outcome, card("Preview", previewView(preview), actions(next)));
      reveal(outcome.querySelector("h2"));
    },
    NAMES.map((name) => periodField(name, shown[name], saved.floors[name])),
    small(
      "Message consumers and background jobs share one scope, Communication. It keeps the longer of their two periods, so that neither goes early.",
    ),
    actions(submit("Preview")),
  );
  const store = async (/** @type {Periods} */ document) => {
    try {
      /** @type {Policy & Recorded} */
      const policy = await call("PUT", PATH, document);
      await context.refresh(
        recordedNotice(policy, `Saved as version ${policy.version}. It applies from the next run.`),
      );
    } catch (error) {
      if (!refusedWith(error, "version_conflict")) throw error;
      fill(outcome, conflict(context, page, saved, await call("GET", PATH), document));
      reveal(outcome.querySelector("h2"));
    }
  };
  editor.addEventListener("input", forgetPreview);
  forgetPreview();
  const origin = saved.isDefault
    ? "No policy is saved, so the defaults apply."
    : `Saved policy, version ${saved.version}.`;
  fill(page, card("How long to keep", h("p", { class: "quiet" }, origin), editor), outcome);
}

/**
 * @param {string} name
 * @param {number} value
 * @param {number} floor
 */
function periodField(name, value, floor) {
  const limits = { type: "number", min: Math.max(floor, 1), max: 365000, required: true };
  const input = h("input", { ...limits, name, id: name, value: value || "", disabled: value === 0 });
  const forever = h("input", {
    type: "checkbox",
    checked: value === 0,
    "aria-label": `Keep forever: ${PERIODS[name]}`,
  });
  forever.addEventListener("change", () => {
    input.disabled = forever.checked;
    input.value = forever.checked ? "" : String(value || "");
  });
  const label = h("label", { for: name }, PERIODS[name], small(floor ? `At least ${days(floor)}` : "No floor"));
  return h(
    "div",
    { class: "field period" },
    label,
    h("span", { class: "days" }, input, " days"),
    choice("Keep forever", forever),
  );
}

/**
 * @param {Periods} saved
 * @param {Periods} periods
 * @param {Preview} preview
 * @param {() => Promise<void>} store
 */
function confirmShorter(saved, periods, preview, store) {
  const shorter = NAMES.filter((name) => (periods[name] || Infinity) < (saved[name] || Infinity));
  if (!shorter.length) return store();
  const changes = shorter.map((name) =>
    h("li", {}, `${PERIODS[name]}: from ${period(saved[name])} to ${period(periods[name])}`),
  );
  const warning = h("p", {}, "The next run will delete ", h("strong", {}, total(preview)), ". That cannot be undone.");
  return ask(
    { title: "Keep records for less time?", label: "Shorten and save", danger: true },
    store,
    h("ul", {}, changes),
    warning,
  );
}

/**
 * Shows what someone else saved meanwhile. Either way on leads back to the form, and to a new preview.
 * @param {Context} context
 * @param {HTMLElement} page
 * @param {Policy} read
 * @param {Policy} theirs
 * @param {Periods} mine
 */
function conflict(context, page, read, theirs, mine) {
  const merged = Object.fromEntries(NAMES.map((name) => [name, mine[name] === read[name] ? theirs[name] : mine[name]]));
  const cells = NAMES.filter((name) => theirs[name] !== read[name] || mine[name] !== read[name]).map((name) => [
    PERIODS[name],
    period(read[name]),
    ...[theirs, mine].map((side) =>
      side[name] === read[name] ? small("no change") : h("strong", {}, period(side[name])),
    ),
  ]);
  const resume = (/** @type {Periods} */ periods) => () => {
    edit(context, page, theirs, periods);
    reveal(page.querySelector("h2"));
  };
  return card(
    "Someone else saved first",
    notice("warning", `Nothing of yours was saved. The policy is now at version ${theirs.version}.`),
    table(["Period", "Before", "Theirs", "Yours"], cells),
    actions(button("Keep theirs", resume(theirs)), button("Add my changes to theirs", resume(merged))),
  );
}
