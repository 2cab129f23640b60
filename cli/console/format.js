// Numbers, times and states as people read them.

const numbers = new Intl.NumberFormat("en");
const times = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

/** @param {number | null | undefined} number */
export const count = (number) => (number === null || number === undefined ? "–" : numbers.format(number));

/** @param {number | undefined} perSecond */
export function rate(perSecond) {
  if (perSecond === undefined) return "–";
  return `${count(perSecond < 10 ? Math.round(perSecond * 10) / 10 : Math.round(perSecond))}/s`;
}

/** In the reader's own zone. @param {string | null | undefined} stamp */
export const time = (stamp) => (stamp ? times.format(new Date(stamp)) : "");

/** @param {number} number @param {string} noun */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/** The sum, as a lower bound if a part of it is unknown.
 * @param {(number | null | undefined)[]} parts @param {(sum: number | undefined) => string} write */
export function total(parts, write = count) {
  const known = parts.flatMap((part) => part ?? []);
  const sum = known.reduce((a, b) => a + b, 0);
  if (known.length === parts.length) return write(sum);
  return sum > 0 ? `≥ ${write(sum)}` : write(undefined);
}

/** @type {Record<import("./types").Doubt, [label: string, tone: string]>} */
const DOUBTS = {
  NoWorker: ["No worker", "bad"],
  SilentWorker: ["Worker silent", "bad"],
  SilentSource: ["Source silent", "bad"],
  NoOperator: ["No operator", "warn"],
  Outdated: ["Edited", "warn"],
};

/** @param {import("./types").Flow} flow @returns {[label: string, tone: string]} */
export function state(flow) {
  const doubt = flow.doubt && DOUBTS[flow.doubt];
  if (doubt?.[1] === "bad") return doubt;
  if (flow.poll === "Suspended") return ["Suspended", "idle"];
  if (flow.poll === "Failed" || flow.poll === "Paused") return [flow.poll, "bad"];
  if (flow.ready === false) return flow.poll === "Starting" ? ["Starting", "warn"] : ["Not ready", "bad"];
  if (flow.ready === null) return doubt ?? ["Unknown", "warn"];
  if (flow.degraded) return ["Degraded", "warn"];
  return flow.errors.length > 0 ? ["Failing", "warn"] : ["Ready", "good"];
}
