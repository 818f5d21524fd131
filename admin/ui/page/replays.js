// What operators have done: replays with their progress, and the audit trail.
import { cancelButton } from "./actions.js";
import { get } from "./api.js";
import { address, badge, bar, code, count, duration, el, empty, link, moment, table } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/**
 * @typedef {object} Replay
 * @property {number} replay
 * @property {string} state
 * @property {boolean} finished
 * @property {number} age
 * @property {string} author
 * @property {string | null} why
 * @property {string} selection
 * @property {number} selected
 * @property {number} applied
 * @property {number} died
 * @property {number} cancelled
 * @property {number} skipped
 * @property {number} pending
 * @property {number} failing
 * @property {string[]} not_running
 * @property {string[]} paused
 */
/** @typedef {{entry: number, at: string, author: string, action: string, why: string | null, letters: number, selection: string}} Entry */

const AUDIT_PAGE = 50;

/** @type {(replay: Replay) => HTMLElement} */
function tally(replay) {
  const died = `${count(replay.died)} died again`;
  const left = replay.cancelled + replay.skipped;
  return el(
    "div.cluster",
    el("span.key.good", `${count(replay.applied)} applied`),
    replay.died > 0 && el("span.key.bad", link(address("causes", { replay: String(replay.replay) }), died)),
    replay.failing > 0 && el("span.key.warn", `${count(replay.failing)} being retried`),
    left > 0 && el("span.key.quiet", `${count(left)} not run`),
    el("small.soft", `of ${count(replay.selected)}`),
  );
}

/** @type {(replay: Replay) => HTMLElement} */
function replayCard(replay) {
  const origin = `${replay.author}, ${duration(replay.age)} ago${replay.why ? `: ${replay.why}` : ""}`;
  const absent = replay.pending > 0 && replay.not_running.join(", ");
  return el(
    "section.card",
    el(
      "div.row",
      el("div.cluster", el("h2", `Replay ${replay.replay}`), badge(replay.state), code(replay.selection)),
      !replay.finished && cancelButton(replay.replay),
    ),
    bar(replay.selected, {
      good: replay.applied,
      bad: replay.died,
      warn: replay.failing,
      quiet: replay.cancelled + replay.skipped,
    }),
    el("div.row", tally(replay), el("span.soft", origin)),
    absent && el("p.notice.warn", `Not running: ${absent}. Its letters wait until it starts.`),
    replay.paused.length > 0 && el("p.notice.warn", `Paused: ${replay.paused.join(", ")}. Its letters wait.`),
    replay.state === "stopped" && el("p.notice.bad", "The trial failed, so the rest were left alone."),
  );
}

/** @returns {Promise<Child[]>} */
export async function replays() {
  /** @type {Replay[]} */
  const list = await get("replays");
  return [el("h1", "Replays"), ...list.map(replayCard), !list.length && empty("Nothing has been replayed.")];
}

/** @type {(terms: import("./api.js").Terms) => Promise<Child[]>} */
export async function audit(terms) {
  /** @type {Entry[]} */
  const entries = await get("audit", { ...terms, limit: String(AUDIT_PAGE) });
  const list = table(entries, {
    When: (entry) => moment(entry.at),
    Who: (entry) => entry.author,
    What: (entry) => badge(entry.action),
    "#Letters": (entry) => count(entry.letters),
    Which: (entry) => code(entry.selection),
    Why: (entry) => entry.why,
  });
  const last = entries[AUDIT_PAGE - 1];
  return [
    el("h1", "Audit trail"),
    entries.length ? el("section.card", list) : empty("Nobody has changed a dead letter."),
    last && link(address("audit", { before: String(last.entry) }), "Earlier"),
  ];
}
