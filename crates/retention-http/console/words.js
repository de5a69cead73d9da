/** @import { Act } from "./types.ts" */

/** @type {Record<string, string>} */
export const SCOPES = {
  HttpRequest: "HTTP requests",
  Activity: "Activity",
  EntityChange: "Entity changes",
  Security: "Security",
  Exception: "Exceptions",
  ExternalRequest: "External requests",
  Communication: "Communication",
};

/** The eight periods of a policy, by their names in JSON. @type {Record<string, string>} */
export const PERIODS = {
  requestRetentionDays: "HTTP requests",
  activityRetentionDays: "Activity",
  entityChangeRetentionDays: "Entity changes",
  securityRetentionDays: "Security",
  exceptionRetentionDays: "Exceptions",
  externalRequestRetentionDays: "External requests",
  capConsumerRetentionDays: "Message consumers",
  backgroundJobRetentionDays: "Background jobs",
};

export const count = (/** @type {number} */ number) => number.toLocaleString("en");
export const rows = (/** @type {number} */ number) => `${count(number)} ${number === 1 ? "row" : "rows"}`;
export const days = (/** @type {number} */ number) => `${count(number)} ${number === 1 ? "day" : "days"}`;
export const period = (/** @type {number} */ number) => (number === 0 ? "forever" : days(number));
export const day = (/** @type {string} */ instant) => instant.slice(0, 10);
export const time = (/** @type {string} */ instant) => `${day(instant)} ${instant.slice(11, 16)} UTC`;
export const capital = (/** @type {string} */ text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (/** @type {string} */ text) => `${capital(text)}.`;
export const signed = (/** @type {Act} */ act) => `${act.actor.id}, ${time(act.at)}`;

/** @param {string[] | null} scopes */
export const scopeNames = (scopes) => scopes?.map((scope) => SCOPES[scope]).join(", ") ?? "All scopes";

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(2))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
