import { get } from "./api.js";
import { chart } from "./chart.js";
import { address, badge, card, code, count, counted, duration, el, link, table } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */
/**
 * @typedef {object} Owner a route or a consumer
 * @property {string} name
 * @property {string} state
 * @property {string[] | null} topics
 * @property {number} rate
 * @property {number | null} backlog
 * @property {number} dead
 * @property {number} parked
 * @property {number} held_keys
 */
/** @typedef {Owner & {oldest_age: number | null}} Route */
/** @typedef {Owner & {instances: number}} Consumer */
/** @typedef {{name: string, role: string, state: string, version: string, leads: string[], age: number}} Instance */
/** @typedef {{name: string, kind: string, instance: string, state: string}} Breaker */
/** @typedef {{routes: Route[], consumers: Consumer[], instances: Instance[], breakers: Breaker[], problems: string[]}} Status */

/** @type {(owners: Owner[], field: "rate" | "backlog" | "dead" | "held_keys") => number} */
const total = (owners, field) => owners.reduce((sum, owner) => sum + (owner[field] || 0), 0);

/** @type {(title: string, figure: number, note: string, tone?: string) => HTMLElement} */
const tile = (title, figure, note, tone = "") =>
  el("div.card", el("span.soft", title), el(`span.figure${tone}`, count(figure)), el("span.soft", note));

/** @type {(status: Status) => HTMLElement} */
function tiles({ routes, consumers }) {
  const owners = [...routes, ...consumers];
  const oldest = Math.max(0, ...routes.map((route) => route.oldest_age || 0));
  const dead = total(owners, "dead");
  return el(
    "div.tiles",
    tile("Published", total(routes, "rate"), "a second"),
    tile("Applied", total(consumers, "rate"), "a second"),
    tile("Backlog", total(owners, "backlog"), `oldest unsent ${duration(oldest)}`),
    tile("Dead letters", dead, `${counted(total(owners, "held_keys"), "key")} held`, dead ? ".bad" : ""),
  );
}

/** @type {(kind: string, owners: Owner[]) => HTMLElement} */
const ownerTable = (kind, owners) =>
  table(owners, {
    Name: (owner) => el("div", owner.name, el("div.soft", code((owner.topics || []).join(", ")))),
    State: (owner) => badge(owner.state),
    "#Per second": (owner) => count(owner.rate),
    "#Backlog": (owner) => count(owner.backlog),
    "#Parked": (owner) => count(owner.parked),
    "#Dead": (owner) =>
      owner.dead ? link(address("causes", { [kind]: owner.name }), count(owner.dead)) : "0",
  });

/** @type {(instances: Instance[]) => HTMLElement} */
const instanceTable = (instances) =>
  table(instances, {
    Name: (instance) => instance.name,
    State: (instance) => badge(instance.state),
    Role: (instance) => instance.role,
    Leads: (instance) => instance.leads.join(", "),
    Version: (instance) => instance.version,
    "#Started": (instance) => `${duration(instance.age)} ago`,
  });

/** @type {(breakers: Breaker[]) => HTMLElement} */
const breakerTable = (breakers) =>
  table(breakers, {
    Name: (breaker) => `${breaker.kind} ${breaker.name}`,
    State: (breaker) => badge(breaker.state),
    Instance: (breaker) => breaker.instance,
  });

/** @type {(problems: string[]) => HTMLElement} */
const verdict = (problems) =>
  problems.length
    ? el("div.notice.warn.stack", ...problems.map((problem) => el("p", problem)))
    : el("p.notice.good", "All is well.");

/** @returns {Promise<Child[]>} */
export async function overview() {
  /** @type {[Status, import("./chart.js").Sample[]]} */
  const [status, samples] = await Promise.all([get("status"), get("samples")]);
  const none = () => el("p.soft", "None yet.");
  return [
    verdict(status.problems),
    tiles(status),
    el(
      "div.pair",
      chart("Throughput, a second", samples, [
        { field: "published", label: "published", tone: "blue" },
        { field: "applied", label: "applied", tone: "good" },
      ]),
      chart("Lag, in messages", samples, [
        { field: "in_outbox", label: "in the outbox", tone: "blue" },
        { field: "in_broker", label: "in the broker", tone: "warn" },
      ]),
    ),
    el(
      "div.pair",
      card("Routes", status.routes.length ? ownerTable("route", status.routes) : none()),
      card("Consumers", status.consumers.length ? ownerTable("consumer", status.consumers) : none()),
    ),
    card("Instances", status.instances.length ? instanceTable(status.instances) : none()),
    status.breakers.length > 0 && card("Circuit breakers", breakerTable(status.breakers)),
  ];
}
