// Shows the view that the address names, and keeps it fresh.
import { NeedsToken, explain, get, session, useToken } from "./api.js";
import { card, el, withAttributes } from "./dom.js";
import { causes, held, letters } from "./letters.js";
import { message } from "./message.js";
import { overview } from "./overview.js";
import { audit, replays } from "./replays.js";

/** @typedef {{tab: string, build: (terms: import("./api.js").Terms) => Promise<import("./dom.js").Child[]>, refreshMs: number}} View */

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["overview", { tab: "overview", build: overview, refreshMs: 2000 }],
  ["causes", { tab: "causes", build: causes, refreshMs: 5000 }],
  ["letters", { tab: "causes", build: letters, refreshMs: 10000 }],
  ["message", { tab: "causes", build: message, refreshMs: 60000 }],
  ["held", { tab: "held", build: held, refreshMs: 10000 }],
  ["replays", { tab: "replays", build: replays, refreshMs: 500 }],
  ["audit", { tab: "audit", build: audit, refreshMs: 5000 }],
]);

/** A view that is slow to build is refreshed less often, to spare the database. */
const IDLE_PER_BUSY = 10;

/** @type {(selector: string) => HTMLElement} */
const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

let timer = 0;
let latestRequest = 0;

/** @type {(text: string) => void} */
function showTrouble(text) {
  find("#trouble").textContent = text;
  find("#trouble").hidden = !text;
}

function askForToken() {
  const input = /** @type {HTMLInputElement} */ (el("input"));
  withAttributes(input, { type: "password", "aria-label": "Token", required: "" });
  const form = el("form.cluster", input, el("button.primary", "Open"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    useToken(input.value);
    navigate();
  });
  const advice = el("p", "Open the address that txbox ui printed, or enter its token.");
  find("main").replaceChildren(card("A token is needed", advice, form));
}

/** Redrawing would take away what the operator is typing or selecting. */
const isBusy = () => Boolean(find("main input:focus, main select:focus") || String(getSelection()));

/** @type {(view: View, terms: import("./api.js").Terms, isFirst: boolean) => Promise<void>} */
async function show(view, terms, isFirst) {
  const request = ++latestRequest;
  const started = performance.now();
  try {
    if (isFirst) {
      const about = await get("about");
      session.readOnly = about.read_only;
      find("#where").textContent = `${about.database}${about.read_only ? " · read-only" : ""}`;
    }
    if (isFirst || !document.hidden) {
      const fresh = el("main", ...(await view.build(terms)));
      if (request !== latestRequest) return;
      if (isFirst || !(isBusy() || fresh.isEqualNode(find("main")))) find("main").replaceWith(fresh);
      showTrouble("");
      isFirst = false;
    }
  } catch (error) {
    if (request !== latestRequest) return;
    if (error instanceof NeedsToken) return askForToken();
    if (isFirst) find("main").replaceChildren();
    showTrouble(explain(error));
  }
  const waitMs = Math.max(view.refreshMs, IDLE_PER_BUSY * (performance.now() - started));
  timer = window.setTimeout(() => show(view, terms, isFirst), Math.min(waitMs, 60000));
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    useToken(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#overview");
  }
  const [name, query] = location.hash.slice(1).split("?");
  const view = VIEWS.get(name) || /** @type {View} */ (VIEWS.get("overview"));
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.getAttribute("href") === `#${view.tab}` ? "page" : null;
  document.querySelector("dialog")?.remove(); // its question was about the view being left
  clearTimeout(timer);
  show(view, Object.fromEntries(new URLSearchParams(query)), true);
}

addEventListener("hashchange", navigate);
navigate();
