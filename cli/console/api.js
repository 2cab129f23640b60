// Talks to `weir console`. The token comes in the address's fragment, which no request carries.

/** @import { Answer, Overview } from "./types" */

export function takeToken() {
  const given = /^#token=(\w+)$/.exec(location.hash)?.[1];
  if (!given) return;
  // Not in the tab's own storage, or a link would fail in another tab. It is of no use once this console ends.
  localStorage.setItem("token", given);
  history.replaceState(null, "", "#/");
}

/** @param {string} path @param {object} body @param {AbortSignal} [signal] */
async function post(path, body, signal) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}`, "Content-Type": "application/json" };
  const response = await fetch(`api/${path}`, { method: "POST", headers, body: JSON.stringify(body), signal }).catch(
    () => Promise.reject(new Error("weir console does not answer. Is it still running?")),
  );
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** @returns {Promise<Overview>} */
export const overview = async () => (await post("overview", {})).json();

/** @param {string} flow @returns {Promise<import("./types").Report>} */
export const report = async (flow) => (await post("report", { flow })).json();

/** @param {object} search @param {AbortSignal} signal @returns {Promise<import("./types").Found>} */
export const messages = async (search, signal) => (await post("messages", search, signal)).json();

/** @param {string} flow @param {string} id @returns {Promise<import("./types").MessageHistory | null>} */
export const messageHistory = async (flow, id) => (await post("history", { flow, id })).json();

/** @param {string} flow @param {import("./types").Correction} content @returns {Promise<import("./types").Sent>} */
export const send = async (flow, content) => (await post("send", { flow, content })).json();

/** Stops the job of this name, which may not have begun yet. @param {string} name @param {AbortSignal} ended */
export async function stop(name, ended) {
  while (!ended.aborted) {
    await post("stop", { name }).catch(() => {});
    await new Promise((resume) => setTimeout(resume, 500));
  }
}

/** Runs a job of the queue monitor.
 * @param {string} flow @param {string} place @param {object} job @param {AbortSignal} [signal] */
export const run = (flow, place, job, signal) => answers("job", { flow, place, job }, signal);

/** The first answer says that the workers are watching.
 * @param {string} flow @param {object} query @param {AbortSignal} signal */
export const traces = (flow, query, signal) => answers("trace", { flow, query }, signal);

/**
 * Yields the answers as they come.
 * @param {string} path @param {object} body @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<Answer>}
 */
async function* answers(path, body, signal) {
  const response = await post(path, body, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
    // Only the new part is searched, since one line may hold a body of many megabytes.
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    // An empty line only shows that the work goes on.
    for (const answer of lines.filter(Boolean).map((line) => JSON.parse(line))) {
      if (answer === "end") return;
      if (answer.failed) throw new Error(answer.failed);
      yield answer;
    }
  }
  throw new Error("The connection ended before the work did.");
}
