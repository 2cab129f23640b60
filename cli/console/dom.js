// Builds elements. Strings only ever become text nodes, so markup in a message stays text.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Partial<HTMLElementTagNameMap[Tag]>} properties A string is the class.
 * @param {...Child} children
 */
export function h(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} parent @param {...Child} children */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/** Like `fill`, but leaves what is unchanged alone, so that selected text survives a refresh.
 * @param {Element} parent @param {...Child} children */
export function update(parent, ...children) {
  const draft = parent.cloneNode();
  if (draft instanceof Element) fill(draft, ...children);
  if (!draft.isEqualNode(parent)) parent.replaceChildren(...draft.childNodes);
}

/** @param {string} label @param {() => unknown} onclick */
export const button = (label, onclick, className = "") => h("button", { type: "button", className, onclick }, label);

/** @param {string} text @param {string} tone */
export const pill = (text, tone) => h("span", `pill ${tone}`, text);

/** @param {string} text @param {string} tone */
export const banner = (text, tone) => h("p", { className: `banner ${tone}`, role: "status" }, text);

/** @param {string} label @param {string} value */
export const tile = (label, value, tone = "") => h("div", `card tile ${tone}`, h("span", "", label), h("b", "", value));

/** @param {string[]} titles One that starts with # heads a column of numbers. @param {HTMLElement[]} rows */
export function table(titles, rows) {
  const heads = titles.map((title) => h("th", title.startsWith("#") ? "number" : "", title.replace("#", "")));
  const element = h("table", "", h("thead", "", h("tr", "", ...heads)), h("tbody", "", ...rows));
  // A narrow window shows each title in its cells.
  for (const [index, head] of heads.entries()) {
    element.style.setProperty(`--title-${index + 1}`, JSON.stringify(head.textContent));
  }
  return element;
}

/** Leaves out the pairs with no value. @param {[string, string | null | undefined][]} pairs */
export const facts = (pairs) =>
  h("dl", "", ...pairs.flatMap(([name, value]) => (value ? [h("dt", "", name), h("dd", "", value)] : [])));

/** @param {number[]} parts @param {number} whole */
export function bar(parts, whole, tone = "") {
  const pieces = parts.map((part) => {
    const piece = h("i", "");
    piece.style.width = `${(100 * part) / (whole || 1)}%`;
    return piece;
  });
  return h("div", `bar ${tone}`, ...pieces);
}

/** @param {string} title @param {Child[]} children */
export function dialog(title, children, className = "") {
  const shut = button("✕", () => box.close(), "quiet");
  shut.ariaLabel = "Close";
  const head = h("div", "row", h("h2", "grow wrap", title), shut);
  const box = h("dialog", { className, ariaLabel: title }, h("div", "stack", head, ...children));
  box.addEventListener("close", () => box.remove());
  document.body.append(box);
  box.showModal();
  return box;
}
