// Dead letters: by reason, as a list, and one by one.

import { call } from "./api.js";
import { actions } from "./change.js";
import { el, facts, hint, link, section, table, time } from "./dom.js";

/**
 * @typedef {{acted_at: string, action: string, event_id: string | number | null, acted_by: string, reason: string,
 *   error_reason: string | null}} Act
 * @typedef {{id: string | number, event_type: string, entity_type: string, entity_id: string, tenant?: string | null,
 *   correlation_id: string | null, created_at: string, processed_at: string | null, attempts: number,
 *   error_reason: string | null, error: string | null}} Letter
 * @typedef {{error_reason: string, entity_type: string, events: number, oldest: string | null}} Group
 */

const LISTED = 100;

/** @type {(acts: Act[]) => HTMLElement} */
function history(acts) {
  const rows = acts.map((it) => [time(it.acted_at), it.action, it.event_id && `${it.event_id}`, it.acted_by, it.reason]);
  return section("History", table(["When", "Action", "Event", "By", "Why"], rows, "Nothing has been done."));
}

/** @type {(queue: string, id: string, readOnly: boolean) => Promise<Node[]>} */
async function detail(queue, id, readOnly) {
  const selection = { queue, ids: [id] };
  /** @type {(Letter & {payload: string | null, history: Act[]})[]} */
  const [it] = await call("dlq/show", selection);
  const { entity_type, entity_id, correlation_id } = it;
  const about = facts([
    ["Event", it.event_type],
    ["Entity", link(`${entity_type} ${entity_id}`, "timeline", { entity_type, entity_id })],
    ["Tenant", it.tenant],
    ["Correlation id", correlation_id && link(correlation_id, "trace", { correlation_id })],
    ["Enqueued", time(it.created_at)],
    ["Failed", time(it.processed_at)],
    ["Attempts", it.attempts],
    ["Reason", it.error_reason],
    ["Error", it.error && el("pre", {}, it.error)],
    ["Payload", it.payload && el("pre", {}, it.payload)],
  ]);
  const payload = queue === "search" ? null : it.payload;
  return [section(`Dead letter ${id}`, about, !readOnly && actions(selection, payload)), history(it.history)];
}

/** @type {(queue: string, query: URLSearchParams, readOnly: boolean) => Promise<Node[]>} */
async function listing(queue, query, readOnly) {
  const [error_reason, entity_type] = ["error_reason", "entity_type"].map((name) => query.get(name) ?? undefined);
  const [selection, named] = [{ queue, error_reason, entity_type }, new URLSearchParams({ queue })];
  /** @type {[Group[], Letter[], Act[]]} */
  const [groups, found, acts] = await Promise.all([
    call(`dlq/groups?${named}`),
    call("dlq/list", { ...selection, limit: LISTED }),
    call(`dlq/history?${named}`),
  ]);
  const grouped = groups.map(({ error_reason, entity_type, events, oldest }) => [
    link(error_reason, "letters", { queue, error_reason, entity_type }),
    entity_type,
    events,
    time(oldest),
  ]);
  const rows = found.map((it) => [
    link(`${it.id}`, "letters", { queue, id: `${it.id}` }),
    time(it.processed_at),
    `${it.entity_type} ${it.entity_id}`,
    it.error_reason,
    it.error,
  ]);
  const reasons = section("By reason", table(["Reason", "Entity type", "Count", "Oldest"], grouped, "No dead letters."));
  const list = section(
    error_reason ? `${error_reason}, of type ${entity_type}` : "All reasons",
    table(["Id", "Failed", "Entity", "Reason", "Error"], rows, "None match."),
    rows.length === LISTED && hint(`These are the oldest ${LISTED}. An action takes up to 1,000.`),
    !readOnly && rows.length > 0 && actions(selection, null),
  );
  return [reasons, ...(groups.length ? [list] : []), history(acts)];
}

/** @type {(query: URLSearchParams, overview: import("./api.js").Overview) => Promise<Node[]>} */
export async function letters(query, { status, read_only }) {
  const queues = [...status.projections.map((it) => it.name), ...(status.scheduler ? ["scheduler"] : [])];
  const queue = query.get("queue") ?? status.projections.find((it) => it.dead_letters)?.name ?? queues[0];
  if (!queue) return [section("Dead letters", hint("No server can be read."))];
  const tabs = queues.map((name) =>
    Object.assign(link(name, "letters", { queue: name }), { ariaCurrent: name === queue ? "true" : null }),
  );
  const id = query.get("id");
  const body = await (id ? detail(queue, id, read_only) : listing(queue, query, read_only));
  return [el("div", { className: "row tabs" }, ...tabs), ...body];
}
