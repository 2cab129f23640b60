// One flow: its figures, its steps, its chart, and the messages that it could not finish.

import { chart } from "./chart.js";
import { sendNew } from "./compose.js";
import { banner, button, fill, h, pill, tile, update } from "./dom.js";
import { count, rate, state, time } from "./format.js";
import { figures, live } from "./live.js";
import { monitor } from "./monitor.js";
import { showTrace } from "./trace.js";

/** @import { Flow, Rates, Step, View } from "./types" */

/** @param {Step} step @param {{ calls?: number, failed: number } | undefined} rates @param {string | undefined} error */
function box(step, rates, error, className = "") {
  const failing = error !== undefined || Boolean(rates?.failed);
  const speeds = [rates?.calls !== undefined && rate(rates.calls), rates?.failed && `${rate(rates.failed)} fail`];
  return h(
    "li",
    { className: `step ${className} ${failing ? "bad" : ""}`, title: error ?? step.detail },
    h("small", "action", step.action, step.conditional && " (if)", failing && " · failing"),
    h("b", "", step.name),
    step.detail && h("small", "", step.detail),
    ...step.remarks.map((remark) => h("small", "", remark)),
    h("small", "", speeds.filter(Boolean).join(", ")),
  );
}

/** @param {Flow} flow @param {Rates | undefined} rates */
function drawing(flow, rates) {
  const taken = rates && { calls: rates.done + rates.failed, failed: 0 };
  const source = box(
    { ...flow.source, detail: "" },
    taken,
    flow.poll === "Failed" ? flow.message : undefined,
    "source",
  );
  return [...new Set(["steps", ...flow.steps.map((step) => step.list)])].flatMap((list) => {
    const boxes = flow.steps
      .filter((step) => step.list === list)
      .map((step) => box(step, rates?.steps.get(step.name), flow.errors.find((it) => it.step === step.name)?.message));
    if (list === "steps") return [h("ol", "lane", source, ...boxes)];
    return [h("small", "muted", list), h("ol", "lane", ...boxes)];
  });
}

/** @type {View} */
export function flowView(page, signal, [name = "", tab]) {
  live.inSight.add(name);
  const [status, banners, tiles] = [h("span", ""), h("div", "stack banners"), h("div", "tiles")];
  const [steps, graph] = [h("div", "stack"), h("div", "")];
  const failures = h("section", "card stack");
  const send = button("Send a message", () => sendNew(name));
  const keys = [h("span", "key good", "done"), h("span", "key bad", "failed attempts")];
  const trace = button("Trace", () => showTrace(name));
  fill(
    page,
    h("div", "row", h("h1", "", name), status, h("span", "grow"), trace, send),
    banners,
    tiles,
    h(
      "div",
      "halves",
      h("section", "card stack", h("h2", "", "Steps"), steps),
      h("section", "card stack", h("div", "row", h("h2", "grow", "Each second"), ...keys), graph),
    ),
    failures,
  );

  /** @type {ReturnType<typeof monitor> | undefined} */
  let messages;
  return () => {
    const listed = live.overview?.flows.find((it) => it.name === name);
    send.hidden = !listed;
    if (!listed) for (const part of [status, tiles, steps, graph]) update(part);
    if (!listed) return update(banners, live.overview && banner(`There is no flow ${name} here.`, "bad"));
    const { flow, vitals, rates: now, trouble, staleSince } = figures(listed);
    messages ??= monitor(flow, tab, signal);
    if (!failures.firstChild) fill(failures, ...messages.parts);
    if (vitals && !staleSince) messages.onFigures?.(vitals);
    const [label, tone] = state(flow);
    const errors = flow.errors.filter((error) => !flow.message.includes(error.message));
    update(status, pill(label, tone));
    update(
      banners,
      flow.message && banner(flow.message, tone),
      staleSince && banner(`These figures are from ${time(staleSince)}. Newer ones have not come.`, "warn"),
      ...errors.map((error) => banner(`${error.step}: ${error.message}`, "warn")),
      ...[...flow.notes, trouble].map((note) => note && banner(note, "idle")),
    );
    update(
      tiles,
      tile("Workers", flow.workers),
      tile("Done", rate(now?.done)),
      tile("Failed attempts", rate(now?.failed), now?.failed ? "bad" : ""),
      tile("Backlog", count(vitals?.backlog)),
      tile("In progress", count(vitals?.inProgress)),
      tile("Waiting", count(vitals?.waiting), vitals?.waiting ? "warn" : ""),
      tile("Dead letters", count(vitals?.deadLetters), vitals?.deadLetters ? "bad" : ""),
    );
    update(steps, ...drawing(flow, now));
    tiles.classList.toggle("stale", Boolean(staleSince));
    const counted = vitals?.workers.flatMap((worker) => worker.counters.recent) ?? [];
    const complete = vitals && !staleSince && vitals.workers.length > 0 && vitals.silent.length === 0;
    update(graph, complete ? chart(counted) : h("p", "empty", vitals ? "Unknown: workers do not report." : "–"));
  };
}
