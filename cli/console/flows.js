// All flows at a glance, those in trouble first.

import { fill, h, pill, table, tile, update } from "./dom.js";
import { count, rate, state, total } from "./format.js";
import { figures, live, measureDue } from "./live.js";

/** @import { View } from "./types" */
/** @typedef {ReturnType<typeof figures>} Known */

const FIGURES = ["#Workers", "#Done", "#Backlog", "#In progress", "#Waiting", "#Dead letters"];
const COLUMNS = ["Flow", "State", "Source", ...FIGURES, "Message"];

/** Lower is more urgent. @param {Known} known */
function urgency({ flow, vitals }) {
  const [, tone] = state(flow);
  if (tone === "bad") return 0;
  if (tone === "warn") return 1;
  return vitals?.deadLetters ? 2 : 3;
}

/** @param {Known} known */
function cells({ flow, vitals, rates, trouble }) {
  const dead = vitals?.deadLetters;
  return [
    h("td", "", pill(...state(flow))),
    h("td", "muted name", flow.source.detail),
    h("td", "number", flow.workers),
    h("td", "number", rate(rates?.done)),
    ...[vitals?.backlog, vitals?.inProgress, vitals?.waiting].map((figure) => h("td", "number", count(figure))),
    h("td", dead ? "number toned bad" : "number", count(dead)),
    h("td", "wrap", flow.message || trouble),
  ];
}

/** @param {Known[]} all */
function totals(all) {
  /** @param {"backlog" | "inProgress" | "waiting" | "deadLetters"} figure */
  const sum = (figure) => total(all.map(({ vitals }) => vitals?.[figure]));
  const troubled = all.filter((known) => urgency(known) < 3).length;
  const done = all.map(({ flow, rates }) => (flow.poll === "Suspended" ? 0 : rates?.done));
  return [
    tile("Flows", count(all.length)),
    tile("Need attention", count(troubled), troubled ? "warn" : ""),
    tile("Done", total(done, rate)),
    tile("Backlog", sum("backlog")),
    tile("In progress", sum("inProgress")),
    tile("Waiting", sum("waiting")),
    tile("Dead letters", sum("deadLetters"), all.some(({ vitals }) => vitals?.deadLetters) ? "bad" : ""),
  ];
}

/** @type {View} */
export function flowsView(page, signal) {
  const filter = h("input", { type: "search", placeholder: "Filter flows", ariaLabel: "Filter flows", oninput: draw });
  const [tiles, list, empty] = [h("div", "tiles"), table(COLUMNS, []), h("p", "empty")];
  const body = list.tBodies[0];
  fill(page, h("div", "row", h("h1", "grow", "Flows"), filter), tiles, h("div", "card", list, empty));

  const sight = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) {
      live.inSight[isIntersecting ? "add" : "delete"](target.firstChild?.textContent ?? "");
    }
    measureDue();
  });
  signal.addEventListener("abort", () => sight.disconnect());

  /** @type {Map<string, HTMLElement>} */
  const rows = new Map();
  /** Rows are kept and only their changed cells replaced, so that the focus stays put. @param {Known} known */
  function rowOf(known) {
    const { flow, staleSince } = known;
    let row = rows.get(flow.name);
    if (!row) {
      const link = h("a", { href: `#/flow/${flow.name}` }, h("b", "", flow.name));
      row = h("tr", "", h("td", "name", link), ...cells(known));
      rows.set(flow.name, row);
      sight.observe(row);
    }
    for (const [index, cell] of cells(known).entries()) {
      if (!cell.isEqualNode(row.children[index + 1])) row.children[index + 1].replaceWith(cell);
    }
    row.classList.toggle("stale", Boolean(staleSince));
    return row;
  }

  function draw() {
    const all = live.overview?.flows.map(figures) ?? [];
    const wanted = filter.value.trim().toLowerCase();
    const shown = all
      .filter(({ flow }) => `${flow.name} ${flow.source.detail} ${state(flow)[0]}`.toLowerCase().includes(wanted))
      .sort((a, b) => urgency(a) - urgency(b))
      .map(rowOf);
    if (shown.length !== body.rows.length || shown.some((row, index) => row !== body.rows[index])) {
      const focused = document.activeElement;
      body.replaceChildren(...shown);
      if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
    }
    if (live.overview) update(tiles, ...totals(all));
    tiles.classList.toggle("stale", all.length > 0 && all.every((known) => known.staleSince));
    empty.hidden = shown.length > 0;
    empty.textContent = live.overview ? "No flows here." : "Loading…";
  }
  return draw;
}
