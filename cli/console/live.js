// Keeps the overview and each flow's figures fresh: often for the flows in sight, seldom for the others.

import * as api from "./api.js";
import { reason, time } from "./format.js";

/** @import { Flow, Overview, Rates, Report, Vitals } from "./types" */
/** @typedef {{ asked: number, busy: boolean, at: number, report?: Report, trouble?: string, rates?: Rates }} Figures */

const IN_SIGHT_MS = 2000;
const OUT_OF_SIGHT_MS = 60_000;
/** Longer than `weir console` waits for a silent worker, so that an answer that says so does not go stale itself. */
const OVERDUE_MS = 6000;
/** A browser opens six connections to a host; this leaves three for what the reader asks. */
const AT_ONCE = 3;

export const live = {
  /** @type {Overview | undefined} */
  overview: undefined,
  trouble: "",
  /** @type {Set<string>} */
  inSight: new Set(),
  onNews: () => {},
};

/** @type {Map<string, Figures>} */
const known = new Map();
let running = 0;
let overviewAt = 0;

/** @param {string} flow */
function entryOf(flow) {
  const found = known.get(flow) ?? { asked: 0, busy: false, at: 0 };
  known.set(flow, found);
  return found;
}

const interval = (/** @type {string} */ flow) => (live.inSight.has(flow) ? IN_SIGHT_MS : OUT_OF_SIGHT_MS);

/** Why nothing on the page is current, or nothing. */
export function interruption() {
  const overdue = overviewAt > 0 && Date.now() - overviewAt > IN_SIGHT_MS + OVERDUE_MS;
  return live.trouble || (overdue ? `No news since ${time(new Date(overviewAt).toISOString())}.` : "");
}

/** What is known of a flow now. Stale figures are the last ones, and have no rates. @param {Flow} listed */
export function figures(listed) {
  const { at, report, rates, trouble } = entryOf(listed.name);
  const age = Date.now() - at;
  const cutOff = Boolean(interruption());
  const stale = cutOff || (report !== undefined && age > interval(listed.name) + OVERDUE_MS);
  // A report has been checked with the workers, but the overview may be newer.
  const checked = report && (report.doubt ? !stale || !listed.doubt : !listed.doubt && age < 2 * IN_SIGHT_MS);
  /** @type {Flow} */
  const flow = checked ? { ...listed, ...report, notes: [...new Set([...listed.notes, ...report.notes])] } : listed;
  return {
    flow: cutOff && flow.ready ? { ...flow, ready: null } : flow,
    vitals: report?.live,
    rates: stale ? undefined : rates,
    trouble: trouble && !flow.message.includes(trouble) ? trouble : undefined,
    staleSince: stale && report ? new Date(at).toISOString() : undefined,
  };
}

export function start() {
  // Figures go stale without any news.
  setInterval(() => document.hidden || live.onNews(), IN_SIGHT_MS / 2);
  void watch();
}

async function watch() {
  try {
    if (!document.hidden || !live.overview) {
      live.overview = await api.overview();
      overviewAt = Date.now();
    }
    live.trouble = "";
  } catch (error) {
    live.trouble = reason(error);
  }
  live.onNews();
  measureDue();
  setTimeout(watch, IN_SIGHT_MS);
}

export function measureDue() {
  if (document.hidden || live.trouble) return;
  const due = (/** @type {string} */ flow) => entryOf(flow).asked + interval(flow) - 200;
  const flows = live.overview?.flows.map((flow) => flow.name) ?? [];
  const waiting = flows.filter((flow) => !entryOf(flow).busy && due(flow) < Date.now());
  waiting.sort((a, b) => due(a) - due(b));
  for (const flow of waiting.slice(0, AT_ONCE - running)) void measure(flow);
}

/** @param {string} flow */
async function measure(flow) {
  const entry = Object.assign(entryOf(flow), { busy: true, asked: Date.now() });
  running += 1;
  try {
    const report = await api.report(flow);
    const [before, now, at] = [entry.report?.live, report.live, Date.now()];
    const comparable = before && before.workers.length > 0 && now.workers.length > 0 && now.silent.length === 0;
    const rates = comparable ? between(before, now, (at - entry.at) / 1000) : undefined;
    Object.assign(entry, { report, rates, at, trouble: now.problems[0] });
  } catch (error) {
    Object.assign(entry, { report: undefined, rates: undefined, trouble: reason(error) });
  }
  running -= 1;
  entry.busy = false;
  live.onNews();
  measureDue();
}

/** Worker by worker, so that one that comes, goes or restarts makes no spike.
 * @param {Vitals} before @param {Vitals} now @param {number} seconds */
function between(before, now, seconds) {
  /** @type {Rates} */
  const rates = { done: 0, failed: 0, steps: new Map() };
  const rise = (/** @type {number} */ to, from = 0) => Math.max(0, to - from) / seconds;
  for (const { name, counters } of now.workers) {
    const old = before.workers.find((worker) => worker.name === name)?.counters;
    if (!old) continue;
    rates.done += rise(counters.completed + counters.discarded, old.completed + old.discarded);
    rates.failed += rise(counters.retried + counters.failed, old.retried + old.failed);
    for (const step of counters.steps) {
      const [was, sum] = [old.steps.find((it) => it.name === step.name), rates.steps.get(step.name)];
      const calls = step.calls > 0 ? (sum?.calls ?? 0) + rise(step.calls, was?.calls) : sum?.calls;
      rates.steps.set(step.name, { calls, failed: (sum?.failed ?? 0) + rise(step.failures, was?.failures) });
    }
  }
  return rates;
}
