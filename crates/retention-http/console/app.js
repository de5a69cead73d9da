// Signs in, and draws the page that the address names: #/PAGE[/ID][?tenant=TENANT].

/** @import { Child, Context, Session } from "./types.ts" */
import { call, refusedWith, token } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { fill, h, reveal } from "./dom.js";
import { historyPage } from "./history.js";
import { holdsPage } from "./holds.js";
import { policyPage } from "./policy.js";
import { actions, button, card, empty, field, form, notice, submit, trouble } from "./widgets.js";

/** @type {Record<string, { title: string, draw: (context: Context) => Promise<Child> }>} */
const PAGES = {
  policy: { title: "Policy", draw: policyPage },
  holds: { title: "Holds", draw: holdsPage },
  approvals: { title: "Approvals", draw: approvalsPage },
  history: { title: "History", draw: historyPage },
};

/** @type {Session | undefined} */
let session;

/** @param {Node} [news] */
async function show(news) {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const main = h("main", { "aria-busy": "true" });
  try {
    session ??= await call("GET", "audit/session");
  } catch (error) {
    fill(document.body, bar(), h("main", {}, refusedWith(error, "unauthenticated") ? signIn() : trouble(error)));
    document.querySelector("input")?.focus();
    return;
  }
  if (!session) return;
  const [path, query] = location.hash.slice(2).split("?");
  const [asked, id] = path.split("/");
  const name = Object.hasOwn(PAGES, asked) ? asked : homeOf(session);
  const tenant = (session.staff && new URLSearchParams(query).get("tenant")) || undefined;
  const context = contextOf(session, tenant, id);
  const { title, draw } = PAGES[name];

  const heading = h("h1", {}, title);
  const picksTenant = session.staff && name !== "policy";
  const top = [h("div", { class: "top" }, heading, picksTenant && tenantPicker(name, tenant)), impersonation(session)];
  document.title = `${title} · Retention`;
  fill(main, top, news, empty("Loading…"));
  fill(document.body, bar(navigation(name, context), account(session)), main);
  // A slow page fills its own element, which a later navigation has by then replaced.
  const content =
    picksTenant && !tenant ? empty("Enter the id of the tenant to work on.") : draw(context).catch(trouble);
  fill(main, top, news, await content);
  main.ariaBusy = "false";
  reveal(heading);
}

/** A page that this person may read. @param {Session} who */
function homeOf({ staff, rights }) {
  if (!staff && rights.includes("viewPolicy")) return "policy";
  return rights.includes("viewHolds") && (staff || !rights.includes("viewRuns")) ? "holds" : "approvals";
}

/**
 * @param {Session} session
 * @param {string | undefined} tenant The tenant that the platform's staff picked.
 * @param {string | undefined} id
 * @returns {Context}
 */
function contextOf(session, tenant, id) {
  const base = tenant ? `operations/tenants/${encodeURIComponent(tenant)}` : "audit";
  return {
    session,
    base,
    prunePath: tenant ? `${base}/prune` : "operations/audit/prune",
    id: id && encodeURIComponent(id),
    can: (right) => session.rights.includes(right),
    link: (path) => address(path, tenant),
    refresh: show,
  };
}

/**
 * @param {string} path
 * @param {string} [tenant]
 */
const address = (path, tenant) => `#/${path}${tenant ? `?${new URLSearchParams({ tenant })}` : ""}`;

/** @param {...Child} content */
const bar = (...content) => h("header", {}, h("div", {}, h("span", { class: "brand" }, "Retention"), content));

/**
 * @param {string} current
 * @param {Context} context
 */
function navigation(current, { link }) {
  const links = Object.entries(PAGES).map(([name, { title }]) =>
    h("a", { href: link(name), "aria-current": name === current && "page" }, title),
  );
  // A link to the address already shown changes nothing by itself, and people click it to see what is new.
  for (const link of links) link.addEventListener("click", () => link.hash === location.hash && show());
  return h("nav", {}, links);
}

/** @param {Session} who */
function account(who) {
  const signOut = () => {
    token.clear();
    location.reload();
  };
  const name = h("span", {}, h("bdi", {}, who.subject), " · ", h("bdi", {}, who.staff ? "platform staff" : who.tenant));
  return h("div", { class: "account" }, name, token.get() && button("Sign out", signOut));
}

/** @param {Session} who */
function impersonation({ operateAs, tenant, staff }) {
  const subject = staff ? "the tenant that you enter here" : `your own tenant, ${tenant}`;
  return operateAs && notice("warning", `You are operating as ${operateAs}, but these pages act on ${subject}.`);
}

/**
 * @param {string} page
 * @param {string} [current]
 */
function tenantPicker(page, current) {
  const input = field("Tenant", { name: "tenant", value: current, required: true });
  return form(({ tenant }) => location.assign(address(page, tenant)), input, submit("Open", "plain"));
}

function signIn() {
  const refused = token.get() && notice("bad", "That token was not accepted. It may have expired.");
  token.clear();
  const input = field(
    "Access token",
    { name: "token", type: "password", required: true },
    "It stays in this tab only.",
  );
  const signInForm = form(
    (values) => {
      const pasted = (values.token ?? "").replace(/^Bearer\s/i, "").replace(/[\s"]/g, "");
      if (!/^[!-~]+$/.test(pasted)) throw new Error("that is not a token; copy it again");
      token.set(pasted);
      return show();
    },
    input,
    refused,
    actions(submit("Sign in")),
  );
  const words = h("p", {}, "Sign in to your application and reload this page, or paste a token.");
  return h("div", { class: "narrow" }, card("Sign in", words, signInForm));
}

addEventListener("hashchange", () => show());
show();
