// An entity's timeline, and a request's trace.

import { call } from "./api.js";
import { badge, el, field, hint, link, section, table, time } from "./dom.js";

/**
 * @typedef {{occurred_at: string, event_type: string, entity_type: string, entity_id: string, actor: string | null,
 *   correlation_id: string | null, summary: string | null, payload: string | null}} Entry
 * @typedef {{queue: string, id: string, event_type: string, entity_type: string, entity_id: string, status: string,
 *   created_at: string, error: string | null}} Step
 */

/** @type {(view: string, labels: Record<string, string>, query: URLSearchParams) => HTMLElement} */
function search(view, labels, query) {
  const inputs = Object.keys(labels).map((name) => el("input", { name, value: query.get(name) ?? "" }));
  const form = el("form", { className: "row" }, ...inputs.map((input) => field(labels[input.name], input)));
  form.append(el("button", { className: "primary" }, "Show"));
  form.onsubmit = (event) => {
    event.preventDefault();
    const filled = inputs.filter((input) => input.value).map((input) => [input.name, input.value]);
    location.hash = `${view}?${new URLSearchParams(filled)}`;
  };
  return form;
}

/** @type {(it: {entity_type: string, entity_id: string}) => HTMLElement} */
const entity = ({ entity_type, entity_id }) => link(`${entity_type} ${entity_id}`, "timeline", { entity_type, entity_id });

/** @type {(query: URLSearchParams) => Promise<Node[]>} */
export async function timeline(query) {
  const form = search("timeline", { entity_type: "Entity type", entity_id: "Id", tenant: "Tenant", actor: "Actor" }, query);
  /** @type {{entries: Entry[], next_cursor: string | null}} */
  const { entries, next_cursor } = await call(`timeline?${query}`);
  const rows = entries.map((it) => [
    time(it.occurred_at),
    it.event_type,
    entity(it),
    it.actor,
    it.correlation_id && link(it.correlation_id, "trace", { correlation_id: it.correlation_id }),
    it.summary ?? it.payload,
  ]);
  const older = next_cursor && link("Older entries", "timeline", { ...Object.fromEntries(query), cursor: next_cursor });
  const header = ["When", "Event", "Entity", "Actor", "Correlation id", "What"];
  return [section("Timeline", form, table(header, rows, "No entries."), older)];
}

/** @type {(query: URLSearchParams) => Promise<Node[]>} */
export async function trace(query) {
  const form = search("trace", { correlation_id: "Correlation id" }, query);
  if (!query.has("correlation_id")) return [section("Trace", form, hint("Every event of one request, and its state."))];
  /** @type {Step[]} */
  const steps = await call(`trace?${query}`);
  const rows = steps.map((it) => [
    time(it.created_at),
    it.queue,
    it.status === "failed" ? link(it.id, "letters", { queue: it.queue, id: it.id }) : it.id,
    it.event_type,
    entity(it),
    badge(it.status, it.status === "done" ? "good" : it.status === "failed" ? "bad" : "warn"),
    it.error,
  ]);
  const header = ["When", "Queue", "Id", "Event", "Entity", "Status", "Error"];
  return [section("Trace", form, table(header, rows, "Nothing has this correlation id."))];
}
