// The changes that an operator can make. Each asks first, and covers only what it showed.
import { explain, get, post, session } from "./api.js";
import { button, count, counted, el, withAttributes } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./api.js").Terms} Terms */
/** @typedef {{title: string, body: Child[], verb: string, tone: string, act: (answers: Terms) => Promise<void>}} Question */

const TRIAL = 10;

/** @type {(label: string, attributes: Record<string, string>) => HTMLElement} */
function field(label, attributes) {
  const input = withAttributes(el("input"), attributes);
  return attributes.type === "checkbox" ? el("label", input, label) : el("label", label, input);
}

const why = () => field("Why, for the audit trail", { name: "why" });

/** @type {(form: HTMLElement) => Terms} */
function answersOf(form) {
  const inputs = [...form.querySelectorAll("input")];
  const given = inputs.filter((input) => (input.type === "checkbox" ? input.checked : input.value));
  return Object.fromEntries(given.map((input) => [input.name, input.value]));
}

/** @type {(prepare: () => Promise<Question>) => Promise<void>} */
async function ask(prepare) {
  const form = el("form", el("p.soft", "Counting…"));
  const dialog = /** @type {HTMLDialogElement} */ (el("dialog", form));
  const back = button("button", "Back", () => dialog.close());
  const failure = el("p.notice.bad");
  /** @type {(error: unknown) => void} */
  const fail = (error) => {
    failure.textContent = explain(error);
    form.insertBefore(failure, form.lastChild);
  };
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();

  try {
    const question = await prepare();
    const confirm = el(`button.primary.${question.tone}`, question.verb);
    const content = el("div", el("h1", question.title), ...question.body);
    form.replaceChildren(...content.children, el("div.cluster", back, confirm));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      confirm.toggleAttribute("disabled", true);
      question
        .act(answersOf(form))
        .then(() => dialog.close(), fail)
        .finally(() => confirm.toggleAttribute("disabled", false));
    });
  } catch (error) {
    form.replaceChildren(el("div.cluster", back));
    fail(error);
  }
}

/** @type {(terms: Terms) => Promise<Question>} */
async function replay(terms) {
  const plan = await get("plan", terms);
  const risky = `Also run ${count(plan.needs_override)} in conflict or in doubt. They may take effect twice.`;
  return {
    title: `Replay ${counted(plan.selected, "dead letter")}`,
    body: [
      plan.selected > TRIAL &&
        field("Try this many first, and stop if they fail again", {
          name: "trial",
          type: "number",
          min: "0",
          value: String(TRIAL),
        }),
      plan.selected > 1 && field("At most", { name: "rate", placeholder: "no limit, or as in 100/s" }),
      plan.needs_override > 0 && field(risky, { name: "override", type: "checkbox" }),
      why(),
    ],
    verb: "Replay",
    tone: "blue",
    act: async (answers) => {
      await post("replay", { ...terms, ...answers, as_of: plan.as_of });
      location.hash = "replays";
    },
  };
}

/** @type {(verb: "Discard" | "Restore", terms: Terms, effect: string) => Promise<Question>} */
async function change(verb, terms, effect) {
  const summary = await get("summary", terms);
  return {
    title: `${verb} ${counted(summary.letters, "dead letter")}`,
    body: [el("p", effect), why()],
    verb,
    tone: verb === "Discard" ? "bad" : "blue",
    act: async (answers) => {
      await post(verb.toLowerCase(), { ...terms, ...answers, as_of: summary.as_of });
      location.hash = "audit";
    },
  };
}

/** @type {(terms: Terms) => Child} */
export function actionsFor(terms) {
  if (session.readOnly) return null;
  if (terms.state === "discarded") {
    const effect = "They become dead letters again. Their keys have moved on, so they hold none.";
    return button("button", "Restore…", () => ask(() => change("Restore", terms, effect)));
  }
  const effect = "They are not applied, and messages behind them go on. They can be restored.";
  return el(
    "div.cluster",
    button("button", "Discard…", () => ask(() => change("Discard", terms, effect))),
    button("button.primary", "Replay…", () => ask(() => replay(terms))),
  );
}

/** @type {(number: number) => Child} */
export function cancelButton(number) {
  /** @type {Question} */
  const question = {
    title: `Cancel replay ${number}`,
    body: [el("p", "What has not had its turn becomes a dead letter again."), why()],
    verb: "Cancel it",
    tone: "bad",
    act: (answers) => post("cancel", { ...answers, replay: String(number) }),
  };
  return !session.readOnly && button("button", "Cancel…", () => ask(async () => question));
}
