// What each step makes of a flow's next messages.

import { traces } from "./api.js";
import { banner, button, dialog, facts, fill, h, pill } from "./dom.js";
import { count, plural, reason } from "./format.js";

/** @import { Changes, Excerpt, Trace, TracedStep } from "./types" */

/** @param {string} label @param {Excerpt} excerpt */
function body(label, { text, size, cut }) {
  const remark = text === null ? ", binary or compressed" : cut ? ", of which this is the start" : "";
  return [h("small", "muted", `${label}: ${plural(size, "byte")}${remark}`), text && h("pre", "", text)];
}

/** @param {string} kind @param {Changes["headers"]} values @returns {[string, string][]} */
const named = (kind, values) => Object.entries(values).map(([name, value]) => [`${kind} ${name}`, value ?? "removed"]);

/** @param {Changes} changed */
const changes = (changed) => [
  facts([...named("Header", changed.headers), ...named("Property", changed.properties)]),
  ...(changed.body ? body("Body", changed.body) : []),
];

/** @param {TracedStep} step */
const step = (step) =>
  h(
    "li",
    step.error ? "bad" : step.skipped ? "idle" : "good",
    h(
      "div",
      "row",
      h("b", "wrap", step.name),
      step.part && h("span", "muted wrap", `part ${step.part}`),
      step.skipped && h("span", "muted", "skipped"),
    ),
    step.lines.length > 0 && h("pre", "", step.lines.join("\n")),
    ...(step.answer ? body(`Answer ${step.answer.status}`, step.answer.body) : []),
    ...changes(step),
    step.error && banner(step.error, "bad"),
  );

/** @param {Trace} trace @param {boolean} open */
function attempt(trace, open) {
  const tone = trace.steps.some((it) => it.error) ? "bad" : "good";
  const title = `${trace.id}, attempt ${trace.attempt}, on ${trace.worker} `;
  return h(
    "details",
    { open },
    h("summary", "wrap", title, pill(trace.outcome.split(";")[0], tone)),
    h(
      "ol",
      "history trace",
      h("li", "idle", h("b", "", "Arrived"), ...changes(trace.arrived)),
      ...trace.steps.map(step),
      trace.leftOut > 0 && h("li", "idle", `${count(trace.leftOut)} more not shown`),
      h("li", tone, h("b", "wrap", trace.outcome)),
    ),
  );
}

/** @param {string} flow */
export function showTrace(flow) {
  let stop = new AbortController();
  const id = h("input", { placeholder: "any" });
  const many = h("input", { type: "number", min: "1", max: "100", value: "3", required: true });
  const [state, found] = [h("div", "stack"), h("div", "stack")];
  const fields = [h("label", "", "Message ID", id), h("label", "", "Attempts", many)];
  const form = h("form", "search", ...fields, h("button", "primary", "Start"));
  dialog(`Trace ${flow}`, [form, state, found]).addEventListener("close", () => stop.abort());

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    stop.abort();
    const own = new AbortController();
    stop = own;
    fill(found);
    fill(state);
    const waiting = h(
      "div",
      "row",
      h("span", "muted grow", "Waiting for messages…"),
      button("Stop", () => own.abort()),
    );
    const query = { id: id.value.trim() || null, count: many.valueAsNumber };
    try {
      for await (const answer of traces(flow, query, own.signal)) {
        state.prepend(waiting);
        if (answer.note) state.append(banner(answer.note, "idle"));
        if (answer.trace) found.append(attempt(answer.trace, !found.hasChildNodes()));
      }
    } catch (failure) {
      if (!own.signal.aborted) state.append(banner(reason(failure), "bad"));
    }
    waiting.remove();
  });
}
