/** @import { Child, Page, Recorded } from "./types.ts" */
import { call, Refusal, refusedWith } from "./api.js";
import { fill, h, reveal } from "./dom.js";
import { capital, SCOPES, sentence } from "./words.js";

/**
 * @param {"good" | "warning" | "bad"} tone
 * @param {...Child} content
 */
export function notice(tone, ...content) {
  return h("div", { class: `notice ${tone}`, role: tone === "good" ? "status" : "alert" }, content);
}

/** @param {unknown} error */
export function trouble(error) {
  if (refusedWith(error, "unauthenticated")) return notice("bad", "Your session has ended. Reload to sign in again.");
  return notice("bad", sentence(error instanceof Error ? error.message : String(error)));
}

/**
 * @param {Recorded} change
 * @param {string} done
 */
export function recordedNotice(change, done) {
  if (change.confirmed) return notice("good", done);
  const why = " A run in progress did not answer, and may still finish a batch without this change. Tell an operator.";
  return notice("warning", h("strong", {}, "Recorded, not confirmed."), why);
}

/**
 * @param {string} title
 * @param {...Child} content
 */
export const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);
/** @param {...Child} content */
export const actions = (...content) => h("div", { class: "actions" }, content);
/** @param {...Child} content */
export const small = (...content) => h("small", {}, content);
export const empty = (/** @type {string} */ text) => h("p", { class: "empty" }, text);
export const badge = (/** @type {string} */ status) =>
  h("span", { class: "badge", "data-status": status }, capital(status));

/** A list of terms, without those that have no value. @param {Record<string, Child>} terms */
export function facts(terms) {
  const given = Object.entries(terms).filter(([, value]) => value);
  return h(
    "dl",
    {},
    given.map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]),
  );
}

/**
 * On a narrow screen each row becomes a block, labelled by the headings.
 * @param {string[]} headings A leading # marks a column of numbers.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const columns = headings.map((heading) => ({
    "data-label": heading.replace("#", ""),
    class: heading.startsWith("#") ? "number" : undefined,
  }));
  const head = h(
    "tr",
    {},
    columns.map((column) => h("th", { ...column, scope: "col" }, column["data-label"])),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, at) => h("td", columns[at], h("div", {}, cell))),
    ),
  );
  return h("table", {}, h("thead", {}, head), h("tbody", {}, body));
}

/**
 * A table of a paged list, which grows on request.
 * @template T
 * @param {string} path
 * @param {string[]} headings
 * @param {(item: T) => Child[]} cells
 * @param {string} whenEmpty
 */
export async function pagedTable(path, headings, cells, whenEmpty) {
  /** @type {Child[][]} */
  const rows = [];
  const holder = h("div");
  const load = async (query = "") => {
    /** @type {Page<T>} */
    const { items, next } = await call("GET", `${path}?limit=20${query}`);
    rows.push(...items.map(cells));
    const older = async () => {
      await load(`&after=${next}`);
      reveal(holder.querySelector("tbody tr:last-child"));
    };
    fill(holder, rows.length ? table(headings, rows) : empty(whenEmpty), next && actions(button("Show older", older)));
  };
  await load();
  return holder;
}

/**
 * Does a control's work, never twice at once, and shows any error above it.
 * @param {HTMLElement} control
 * @param {() => unknown} work
 * @param {(error: unknown) => HTMLElement} report
 */
function whileBusy(control, work, report) {
  /** @type {HTMLElement | undefined} */
  let shown;
  return async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (control.ariaBusy === "true") return;
    control.ariaBusy = "true";
    shown?.remove();
    try {
      await work();
    } catch (error) {
      shown = report(error);
      (control.closest(".actions") ?? control.querySelector(".actions") ?? control).before(shown);
    }
    control.ariaBusy = "false";
  };
}

/**
 * @param {string} label
 * @param {() => unknown} work
 * @param {string} [look]
 */
export function button(label, work, look) {
  const element = h("button", { type: "button", class: look }, label);
  element.addEventListener("click", whileBusy(element, work, trouble));
  return element;
}

export const submit = (/** @type {string} */ label, look = "primary") => h("button", { class: look }, label);

/**
 * A form whose inputs are named like the API's fields, so that each violation appears beside its input.
 * @param {(values: Record<string, string | undefined>, data: FormData) => unknown} send Blank values are left out.
 * @param {...Child} content
 */
export function form(send, ...content) {
  const element = h("form", {}, content);
  const work = () => {
    for (const fault of element.querySelectorAll(".fault")) fault.remove();
    for (const input of element.querySelectorAll("input")) input.ariaInvalid = null;
    const data = new FormData(element);
    return send(Object.fromEntries([...data].map(([name, value]) => [name, String(value).trim() || undefined])), data);
  };
  const report = (/** @type {unknown} */ error) => {
    const violations = error instanceof Refusal ? error.problem.errors : [];
    const inputs = violations.map(({ field }) => element.querySelector(`input[name="${CSS.escape(field)}"]`));
    if (!inputs.length || inputs.includes(null)) return trouble(error);
    inputs.forEach((input, at) => {
      input?.setAttribute("aria-invalid", "true");
      input?.closest(".field")?.append(h("small", { class: "fault" }, sentence(violations[at].message)));
    });
    if (inputs[0] instanceof HTMLElement) inputs[0].focus();
    return notice("bad", "Nothing was changed. Correct the marked fields.");
  };
  element.addEventListener("submit", whileBusy(element, work, report));
  return element;
}

/**
 * @param {string} label
 * @param {import("./dom.js").Attributes} attributes
 * @param {string} [hint]
 */
export function field(label, attributes, hint) {
  const input = h("input", { autocomplete: "off", ...attributes });
  return h("label", { class: "field" }, h("span", {}, label), input, hint && small(hint));
}

/**
 * @param {string} label
 * @param {HTMLInputElement} input
 */
export const choice = (label, input) => h("label", { class: "choice" }, input, label);

/** @param {string} whenNone */
export function scopePicker(whenNone) {
  const boxes = Object.entries(SCOPES).map(([value, label]) =>
    choice(label, h("input", { type: "checkbox", name: "scopes", value })),
  );
  return h("fieldset", {}, h("legend", {}, "Scopes"), h("div", { class: "choices" }, boxes), small(whenNone));
}

export const chosenScopes = (/** @type {FormData} */ data) => (data.has("scopes") ? data.getAll("scopes") : undefined);

/**
 * Asks before something is done. The dialog stays open, with the error, if that fails.
 * @param {{ title: string, label: string, danger?: boolean }} words
 * @param {Parameters<typeof form>[0]} send
 * @param {...Child} content
 */
export function ask({ title, label, danger }, send, ...content) {
  const dialog = h("dialog", { "aria-label": title });
  /** @type {typeof send} */
  const sendAndClose = async (values, data) => {
    await send(values, data);
    dialog.close();
  };
  // Cancel comes first, so that it has the focus and a stray Enter destroys nothing.
  const buttons = actions(
    button("Cancel", () => dialog.close()),
    submit(label, danger ? "danger" : "primary"),
  );
  fill(dialog, h("h2", {}, title), form(sendAndClose, content, buttons));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
