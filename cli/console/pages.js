// A long list, one page at a time.

import { button, fill, h } from "./dom.js";
import { count } from "./format.js";

/**
 * @template Item
 * @param {Item[]} items @param {number} size @param {string} what
 * @param {(target: HTMLElement, part: Item[], page: number) => unknown} draw
 */
export function pages(items, size, what, draw, first = 0) {
  const [target, position] = [h("div", "stack"), h("span", "muted")];
  const last = Math.ceil(items.length / size) - 1;
  let page = 0;
  const [previous, next] = [button("Previous", () => turn(page - 1)), button("Next", () => turn(page + 1))];

  /** @param {number} wanted */
  function turn(wanted) {
    page = Math.max(0, Math.min(wanted, last));
    const part = items.slice(page * size, (page + 1) * size);
    fill(position, `${count(page * size + 1)}–${count(page * size + part.length)} of ${count(items.length)}`);
    [previous.disabled, next.disabled] = [page === 0, page === last];
    draw(target, part, page);
  }

  turn(first);
  const controls = h("div", { className: "row end", role: "group", ariaLabel: `Pages of ${what}` });
  fill(controls, position, previous, next);
  return h("div", "stack", last > 0 && controls, target);
}
