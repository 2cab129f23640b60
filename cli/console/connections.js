// The connection budget: what each broker allows, and which flow holds how much of it.

import { bar, fill, h, pill, table, update } from "./dom.js";
import { count, total } from "./format.js";
import { figures, live } from "./live.js";

/** @import { Broker, View } from "./types" */

const NEARLY_FULL = 0.8;
/** So many flows are asked as often as those in sight. */
const WATCHED = 30;

/** What the flow's workers have open now, if all of them have said. @param {string} name @param {string} broker */
function holds(name, broker) {
  const listed = live.overview?.flows.find((flow) => flow.name === name);
  const { vitals, staleSince } = listed ? figures(listed) : {};
  if (!vitals || staleSince || (vitals.inProgress === null && vitals.problems.length > 0)) return undefined;
  return vitals.workers.reduce((sum, worker) => sum + (worker.connections[broker] ?? 0), 0);
}

/** @param {Broker} broker */
function budget({ name, type, required, limit, flows }) {
  const starved = flows.some((flow) => flow.wanted);
  const tight = limit !== null && required >= NEARLY_FULL * limit ? "warn" : "good";
  const tone = starved ? "bad" : tight;
  const held = flows.map((flow) => holds(flow.name, name));
  const rows = flows.map((flow, index) =>
    h(
      "tr",
      "",
      h("td", "name", h("a", { href: `#/flow/${flow.name}` }, flow.name)),
      h("td", held[index] === flow.connections ? "number" : "number toned warn", count(held[index])),
      h("td", "number", count(flow.connections)),
      h("td", flow.wanted ? "number toned bad" : "number", count(flow.wanted ?? flow.connections)),
    ),
  );
  const used = limit === null ? `${total(held)}, no limit` : `${total(held)} of ${count(limit)}`;
  const plan = h("span", "muted grow", `${type} · ${count(required)} granted`);
  const shares = held.map((connections) => connections ?? 0);
  return h(
    "section",
    "card stack",
    h("div", "row", h("h2", "wrap", name), plan, pill(used, tone)),
    limit !== null && bar(shares, limit, tone),
    rows.length > 0 && table(["Flow", "#Holds", "#Granted", "#Wants"], rows),
  );
}

/** @type {View} */
export function connectionsView(page) {
  const list = h("div", "stack");
  fill(page, h("h1", "", "Connections"), list);
  return () => {
    const brokers = live.overview?.brokers;
    for (const flow of brokers?.flatMap((broker) => broker.flows).slice(0, WATCHED) ?? []) live.inSight.add(flow.name);
    update(list, ...(brokers ?? []).map(budget), brokers?.length === 0 && h("p", "card empty", "No brokers here."));
  };
}
