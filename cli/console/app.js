// Chooses the page, and serves the keyboard and the theme.

import { takeToken } from "./api.js";
import { connectionsView } from "./connections.js";
import { update } from "./dom.js";
import { flowView } from "./flow.js";
import { flowsView } from "./flows.js";
import { interruption, live, measureDue, start } from "./live.js";
import { messagesView } from "./messages.js";

const part = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const SHORTCUTS = new Map(Object.entries({ f: "#/", m: "#/messages", c: "#/connections" }));
const VIEWS = new Map(Object.entries({ flow: flowView, messages: messagesView, connections: connectionsView }));

let visit = new AbortController();
let refresh = () => {};
let redrawing = false;

function route() {
  takeToken();
  visit.abort();
  visit = new AbortController();
  live.inSight.clear();
  for (const open of document.querySelectorAll("dialog")) open.close();
  const address = new URL(location.hash.slice(1), location.origin);
  const [name = "", ...path] = address.pathname.slice(1).split("/");
  const section = name === "messages" || name === "connections" ? name : "flows";
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.getAttribute("data-page") === section ? "page" : null;
  }
  document.title = `${path[0] ?? section} · Weir`;
  refresh = (VIEWS.get(name) ?? flowsView)(part("page"), visit.signal, path, address.searchParams);
  part("page").focus({ preventScroll: true });
  refresh();
  measureDue();
}

function redraw() {
  redrawing = false;
  part("site").textContent = live.overview?.site ?? "";
  update(part("trouble"), interruption());
  part("trouble").hidden = !interruption();
  refresh();
}

/** @param {number} by */
function move(by) {
  const rows = [...part("page").querySelectorAll("tbody tr")];
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  const target = rows[current + by]?.querySelector("a, button");
  if (target instanceof HTMLElement) target.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  const address = SHORTCUTS.get(event.key);
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
    if (event.key !== "Escape") return;
    // The browser would also clear a search field.
    event.preventDefault();
    part("page").focus({ preventScroll: true });
  } else if (address) {
    location.hash = address;
  } else if (event.key === "j" || event.key === "k") {
    move(event.key === "j" ? 1 : -1);
  } else if (event.key === "/") {
    event.preventDefault();
    part("page").querySelector("input")?.focus();
  }
});

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";
part("theme").addEventListener("click", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
});

// News of 200 flows comes in bursts, and is drawn together.
live.onNews = () => {
  if (!redrawing) setTimeout(redraw, 120);
  redrawing = true;
};
addEventListener("hashchange", route);
route();
start();
