import { actionsFor } from "./actions.js";
import { get } from "./api.js";
import { badge, card, code, count, counted, el, facts, moment, table } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {string | {base64: string} | null} Bytes */
/** @typedef {{at: string, attempt?: number, by?: string, reason: string, sqlstate?: string, error?: string}} Setback */

const SHOWN_MAX = 65536;

/** @type {(bytes: Bytes) => string} */
function asText(bytes) {
  if (bytes === null) return "(none)";
  const text = typeof bytes === "string" ? bytes : `(not text; in base64) ${bytes.base64}`;
  if (text.length <= SHOWN_MAX) return text || "(empty)";
  return `${text.slice(0, SHOWN_MAX)}\n… the rest is in: txbox dlq export`;
}

/** @type {(history: Setback[]) => HTMLElement} */
const historyTable = (history) =>
  table(history, {
    When: (setback) => moment(setback.at),
    Attempt: (setback) => (setback.by ? `by ${setback.by}` : count(setback.attempt || null)),
    What: (setback) => el("div.cluster", badge(setback.reason), code(setback.sqlstate || null)),
    Detail: (setback) => code(setback.error || null),
  });

/** @type {(terms: import("./api.js").Terms) => Promise<Child[]>} */
export async function message({ number }) {
  const letter = await get("letter", { number });
  /** @type {[Bytes, Bytes][]} */
  const headers = letter.headers;
  const canChange = ["dead", "discarded"].includes(letter.state);
  const about = facts([
    ["For", `${letter.kind} ${letter.owner}`],
    ["Topic", letter.topic],
    ["Key", code(letter.key)],
    ["Type", letter.type],
    ["Published", moment(letter.published_at)],
    ["Waiting behind", letter.holds_key && counted(letter.followers, "message")],
  ]);
  return [
    el(
      "div.row",
      el("div.cluster", el("h1", letter.id || "(no id)"), badge(letter.state)),
      canChange && actionsFor({ number, state: letter.state }),
    ),
    letter.error && el("p.notice.bad", code(letter.error)),
    el(
      "div.pair",
      card("Message", about),
      card(
        "Headers",
        headers.length
          ? facts(headers.map(([name, value]) => [asText(name), code(asText(value))]))
          : el("p.soft", "None."),
      ),
    ),
    card(letter.edited ? "Payload, as edited" : "Payload", el("pre", asText(letter.payload))),
    card("History", historyTable(letter.history || [])),
  ];
}
