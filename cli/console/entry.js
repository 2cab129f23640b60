// One dead letter or waiting message: its row in a list, and all of it in a dialog.

import { changeButtons } from "./change.js";
import { correct } from "./compose.js";
import { contentOf } from "./content.js";
import { banner, button, dialog, facts, h } from "./dom.js";
import { count, time } from "./format.js";
import { look } from "./look.js";

/** @import { Entry, Site } from "./types" */

/** @param {Entry} entry */
function details(entry) {
  return [
    facts([
      ["Error", entry.error],
      ["Step", entry.step],
      ["Attempts", count(entry.attempts)],
      ["Failed at", time(entry.failedAt)],
      ["Next retry", time(entry.due)],
      ["Where", entry.place],
      ["Handle", entry.handle],
      ...Object.entries(entry.keys ?? {}),
    ]),
    ...contentOf(entry),
  ];
}

/** A tick has no content. @param {Entry} entry */
const canCorrect = ({ cannot, place }) => !cannot?.includes("retry") && place !== "timer";

/** @param {Site} site @param {Entry} entry */
function show(site, entry) {
  const [inside, select] = [h("div", "stack"), { ids: [entry.handle], among: [entry.handle] }];
  const address = `#/messages?${new URLSearchParams({ id: entry.id })}`;
  const changes = changeButtons(site, { select, what: `this ${site.noun}`, error: entry.error, cannot: entry.cannot });
  const history = h("a", { href: address, className: "grow" }, "History");
  dialog(entry.id, [inside, h("div", "row end", history, ...changes)]);
  void look(site, inside, { action: "show", select }, (answers) => {
    const found = answers.find((answer) => answer.entry)?.entry;
    if (!found) for (const change of changes) change.remove();
    else if (canCorrect(found)) history.after(button("Correct", () => correct(site, found)));
    return found ? details(found) : [banner("It is no longer there.", "idle")];
  });
}

/** @param {Site} site @param {Entry} entry */
export const entryRow = (site, entry) =>
  h(
    "tr",
    "",
    h(
      "td",
      "",
      button(entry.id, () => show(site, entry), "link"),
    ),
    h("td", "nowrap", time(entry.failedAt ?? entry.due)),
    h("td", "", entry.state),
    h("td", "number", count(entry.attempts)),
    h("td", "muted wrap", entry.place),
  );
