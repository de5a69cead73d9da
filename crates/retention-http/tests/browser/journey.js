// Drives the console for tests/it/console.rs, and prints the number of rows that the certificate attests.
// With RETENTION_TEST_SCREENSHOTS set to a directory, it saves each step there: light, dark and printed.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, url] = process.argv.slice(2);
const MARKUP = "Case 41 <img src=x onerror=alert(1)>";

const browser = await chromium.launch({
  executablePath,
  chromiumSandbox: process.getuid?.() !== 0,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ],
});
/** @type {string[]} */
const complaints = [];

/** @param {{ width: number, cookie?: string }} visitor */
async function visit({ width, cookie }) {
  const context = await browser.newContext({ viewport: { width, height: 800 } });
  context.setDefaultTimeout(20_000);
  context.on("weberror", (error) => complaints.push(error.error().message));
  context.on("console", (message) => /status of 4\d\d/.test(message.text()) || complaints.push(message.text()));
  context.on("request", (request) => request.url().includes(new URL(url).host) || complaints.push(request.url()));
  if (cookie) await context.addCookies([{ name: "session", value: cookie, url: new URL(url).origin }]);
  const page = await context.newPage();
  await page.goto(url);
  return page;
}

/** @type {(page: Page, name: string) => Promise<void>} */
const press = (page, name) => page.getByRole("button", { name, exact: true }).last().press("Enter");
/** @type {(page: Page, text: string | RegExp) => Promise<void>} */
const see = (page, text) => page.getByText(text).first().waitFor();
/** @type {(page: Page, label: string, value: string) => Promise<void>} */
const type = (page, label, value) =>
  page
    .getByLabel(new RegExp(`^${label}`))
    .and(page.locator(":not([type=checkbox])"))
    .fill(value);
/** @type {(page: Page, name: string) => Promise<void>} */
const follow = (page, name) => page.getByRole("link", { name }).press("Enter");

/**
 * Checks that nothing spills out sideways.
 * @param {Page} page
 * @param {string} name
 */
async function look(page, name) {
  const directory = process.env.RETENTION_TEST_SCREENSHOTS;
  if (directory) {
    await page.emulateMedia({ colorScheme: "dark" });
    await page.screenshot({ path: `${directory}/${name}-dark.png`, fullPage: true });
    await page.pdf({ path: `${directory}/${name}.pdf`, format: "A4" });
    await page.emulateMedia({ colorScheme: "light" });
    await page.screenshot({ path: `${directory}/${name}.png`, fullPage: true });
  }
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is too wide`);
}

/** @param {Page} page */
async function signIn(page) {
  await type(page, "Access token", "stale");
  await press(page, "Sign in");
  await see(page, "That token was not accepted");
  await look(page, "sign-in");
  await type(page, "Access token", "Bearer reviewer@acme ");
  await press(page, "Sign in");
  await see(page, "the defaults apply");
}

/** @param {Page} page */
async function placeHold(page) {
  await follow(page, "Holds");
  await see(page, "There are no legal holds");
  await type(page, "Reason", MARKUP);
  await type(page, "Rows from", "2023-04-30");
  await type(page, "Rows until", "2023-02-01");
  await press(page, "Place hold");
  await page.locator("[name=until][aria-invalid=true]").waitFor();
  await type(page, "Rows from", "2023-02-01");
  await type(page, "Rows until", "2023-04-30");
  await press(page, "Place hold");
  await see(page, "Nothing that it covers can be deleted");
  await see(page, MARKUP);
  await look(page, "holds");
}

/**
 * Both edit version 0. The second to save sees what the first changed, and keeps it.
 * @param {Page} owner
 * @param {Page} reviewer
 */
async function savePolicyInConflict(owner, reviewer) {
  await follow(owner, "Policy");
  await type(owner, "HTTP requests", "120");
  await press(owner, "Preview");
  await see(owner, "Snapshot of 2024-04-01 12:00 UTC");
  await owner.locator(".chart rect.held").first().waitFor();
  await look(owner, "policy");
  await owner.emulateMedia({ media: "print" });
  assert(await owner.locator("#requestRetentionDays").isVisible());
  assert.equal(await owner.getByRole("button").count(), 0);
  await owner.emulateMedia({ media: null });

  await reviewer.getByLabel("Keep forever: Exceptions").press("Space");
  await press(reviewer, "Preview");
  await reviewer.locator(".chart").first().waitFor();
  await look(reviewer, "policy-narrow");
  await press(reviewer, "Save policy");
  await see(reviewer, "Saved as version 1");

  await press(owner, "Save policy");
  await see(owner, "HTTP requests: from 180 days to 120 days");
  await see(owner, /will delete [\d,]+ rows/);
  await look(owner, "shorten");
  await press(owner, "Shorten and save");
  await owner.getByRole("row", { name: "Exceptions 365 days forever no change" }).waitFor();
  await look(owner, "conflict");
  await press(owner, "Add my changes to theirs");
  await press(owner, "Preview");
  await press(owner, "Save policy");
  await press(owner, "Shorten and save");
  await see(owner, "Saved as version 2");
  assert(await owner.getByLabel("Keep forever: Exceptions").isChecked());
  assert.equal(await owner.locator("#requestRetentionDays").inputValue(), "120");
}

/**
 * @param {Page} owner
 * @param {Page} reviewer
 */
async function prune(owner, reviewer) {
  await follow(owner, "Approvals");
  await see(owner, "Nobody has requested a prune");
  await type(owner, "Delete rows before", "2024-03-25");
  await owner.getByLabel("HTTP requests").press("Space");
  await type(owner, "Purpose", "Remove request logs that hold session ids");
  await press(owner, "Request approval");
  await see(owner, "the latest date allowed is");
  await look(owner, "request");
  await type(owner, "Delete rows before", "2024-01-01");
  await press(owner, "Request approval");
  await see(owner, "It waits for someone else's approval");

  await follow(reviewer, "Approvals");
  await follow(reviewer, "Remove request logs");
  await see(reviewer, "Undercuts 120 days");
  await look(reviewer, "ticket-narrow");
  await press(reviewer, "Approve");
  await press(reviewer, "Approve");
  await see(reviewer, "Valid until");

  await owner.reload();
  await press(owner, "Execute");
  await owner.getByRole("button", { name: /^Delete \d+ rows/ }).press("Enter");
  await see(owner, /Deleted 0 of \d+ rows/);
  await look(owner, "progress");
  await fetch(new URL("/let-the-prune-go-on", url));
  await see(owner, "Succeeded");
  await look(owner, "ticket");
  await reviewer.reload();
  await press(reviewer, "Sign off");
  await press(reviewer, "Sign off");
  await see(reviewer, "Signed off");
}

/** @param {Page} page */
async function readCertificate(page) {
  const [tab] = await Promise.all([page.waitForEvent("popup"), press(page, "Open certificate")]);
  await see(tab, "Certificate of deletion");
  await see(tab, MARKUP);
  await look(tab, "certificate-narrow");
  await tab.setViewportSize({ width: 900, height: 800 });
  await look(tab, "certificate");
  const [download] = await Promise.all([tab.waitForEvent("download"), follow(tab, "Save the JSON")]);
  const saved = Buffer.concat(await (await download.createReadStream()).toArray()).toString();
  assert.equal(saved, await tab.locator("#certificate").textContent());
  const { run } = JSON.parse(saved).certificate;
  assert.deepEqual([run.prune.requester.id, run.prune.approver.id], ["owner", "reviewer"]);
  return run.deleted;
}

/** @param {Page} page */
async function readHistory(page) {
  await follow(page, "History");
  await see(page, "Cleanup is overdue");
  await see(page, "delete rejected");
  await look(page, "history");
  await follow(page, "2024-03-30");
  await see(page, "It did not do its whole job");
}

/** @param {Page} page */
async function releaseAsStaff(page) {
  await see(page, "Enter the id of the tenant");
  await type(page, "Tenant", "acme");
  await press(page, "Open");
  await press(page, "Release");
  await type(page, "Reason for the release", "Settled");
  await press(page, "Release hold");
  await see(page, /^Released hold-/);
  await look(page, "staff");
}

try {
  const owner = await visit({ width: 1280, cookie: "owner@acme" });
  const reviewer = await visit({ width: 360 });
  await signIn(reviewer);
  await placeHold(owner);
  await savePolicyInConflict(owner, reviewer);
  await prune(owner, reviewer);
  const certified = await readCertificate(reviewer);
  await readHistory(owner);
  await releaseAsStaff(await visit({ width: 1280, cookie: "support@0" }));
  assert.deepEqual(complaints, []);
  process.stdout.write(`${certified}\n`);
} finally {
  await browser.close();
}
