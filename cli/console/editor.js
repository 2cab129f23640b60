// The fields in which a person writes a body and headers, or changes those of a message.

import { headersOf, LONGEST_SHOWN } from "./content.js";
import { button, h } from "./dom.js";

/** @import { Correction, Entry } from "./types" */

const LARGEST_FILE = 64 * 2 ** 20;
/** Every message has these, and nobody corrects them. */
const LEFT_OUT = ["JMSMessageID", "JMSDeliveryMode", "JMSPriority", "WeirCorrection"];

/** @param {File} file @returns {Promise<string>} */
function base64Of(file) {
  if (file.size > LARGEST_FILE) throw new Error("The file is larger than a message may be, 64 MiB.");
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([file]));
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("The file cannot be read."));
  });
}

/** Why a text field cannot give this body back as it is. @param {string | undefined} text */
function obstacle(text) {
  if (text === undefined || text.includes("\0")) return "The body is not to be had as text.";
  if (text.length > LONGEST_SHOWN) return "The body is too long to edit here.";
  return new Set(text.match(/\r\n?|\n/g)).size > 1 ? "The body has line ends of several kinds." : undefined;
}

/** @param {string | undefined} text */
function bodyFields(text) {
  const why = obstacle(text);
  const area = h("textarea", { rows: 12, spellcheck: false, value: why ? "" : text });
  const file = h("input", { type: "file", onchange: () => Object.assign(area, { disabled: Boolean(file.value) }) });
  // A text field turns every line end into \n.
  const [before, lineEnd] = [area.value, text?.match(/\r\n?|\n/)?.[0] ?? "\n"];
  return {
    fields: [
      why ? h("p", "muted", `${why} To replace it, choose a file.`) : h("label", "", "Body", area),
      h("label", "", "Or the exact bytes of a file", file),
    ],
    /** @returns {Promise<Correction["body"]>} */
    async read() {
      if (file.files?.[0]) return { base64: await base64Of(file.files[0]) };
      return area.value === before ? null : { text: area.value.replaceAll("\n", lineEnd) };
    },
  };
}

/** @param {[string, string][]} given */
function headerFields(given) {
  const list = h("div", "stack headers");
  /** @param {[string, string]} header */
  function add([name, value]) {
    const inputs = [h("input", { ariaLabel: "Name", value: name }), h("input", { ariaLabel: name || "Value", value })];
    const remove = button("✕", () => row.remove(), "quiet");
    remove.ariaLabel = `Remove ${name}`.trim();
    const row = h("div", "header", ...inputs, remove);
    list.append(row);
    return inputs[0];
  }
  /** @param {Element} row @returns {[string, string]} */
  function pair(row) {
    const [name, value] = row.querySelectorAll("input");
    return [name.value.trim(), value.value];
  }
  const now = () => new Map([...list.children].map(pair).filter(([name, value]) => name || value));
  given.forEach(add);
  const before = now();
  const more = button("Add a header", () => add(["", ""]).focus(), "quiet");
  return {
    fields: [h("div", "row", h("h2", "grow", "Headers"), more), list],
    /** Only those that differ, so that the others keep their bytes. @returns {Correction["headers"]} */
    read() {
      const after = now();
      const removed = [...before.keys()].filter((name) => !after.has(name)).map((name) => [name, null]);
      return Object.fromEntries([...removed, ...[...after].filter(([name, value]) => before.get(name) !== value)]);
    },
  };
}

/** Empty fields, without an entry. @param {Entry} [entry] */
export function editor(entry) {
  const body = bodyFields(entry ? entry.body : "");
  const headers = headerFields(entry ? headersOf(entry).filter(([name]) => !LEFT_OUT.includes(name)) : []);
  return {
    fields: [...body.fields, ...headers.fields],
    /** @returns {Promise<Correction>} */
    read: async () => ({ body: await body.read(), headers: headers.read() }),
  };
}
