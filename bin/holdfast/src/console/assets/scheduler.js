// The scheduler's instances and jobs.

import { badge, facts, hint, link, section, span, table } from "./dom.js";

/** @type {(overview: import("./api.js").Overview) => Node[]} */
export function scheduler({ status }) {
  if (!status.scheduler) return [section("Scheduler", hint("No Redis is being read. Set REDIS_URL."))];
  const { instances, jobs } = status.scheduler;
  const shown = instances.filter((it) => it.alive || it.length + it.dead_letters > 0);
  const rows = shown.map(({ id, alive, ...inbox }) => [
    id,
    alive ? badge("alive", "good") : badge(inbox.served_by ? `served by ${inbox.served_by}` : "gone", "warn"),
    inbox.length,
    inbox.pending,
    inbox.length ? span(inbox.oldest_age_seconds) : null,
    inbox.dead_letters && link(inbox.dead_letters, "letters", { queue: "scheduler" }),
  ]);
  const header = ["Instance", "State", "In the inbox", "Pending", "Oldest", "Dead letters"];
  const totals = facts([
    ["Queued", jobs.queued],
    ["Running", jobs.running],
    ["Nodes", jobs.nodes],
  ]);
  return [section("Instances", table(header, rows, "No scheduler is running.")), section("Jobs", totals)];
}
