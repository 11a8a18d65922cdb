// Calls the console's server, and describes what it answers.

/**
 * @typedef {{severity: "problem" | "note", part: string, summary: string, next: string}} Finding
 * @typedef {{name: string, lag: number, oldest_age_seconds: number, inflight: number, stuck: number, done: number,
 *   dead_letters: number, paused: boolean, events_per_second: number, workers: object[]}} Projection
 * @typedef {{id: string, alive: boolean, length: number, pending: number, oldest_age_seconds: number, dead_letters: number,
 *   served_by: string | null}} Instance
 * @typedef {{instances: Instance[], jobs: {queued: number, running: number, nodes: number}}} Scheduler
 * @typedef {{role: string, idle_seconds: number, stalled: boolean, blocks_per_second: number, eco_mode: boolean,
 *   eta_seconds: number | null, deadlock_watchdog_enabled: boolean,
 *   providers: {url: string, head: number | null, max_range: number, error: string | null}[]}} Replica
 * @typedef {{chain_id: number, cursor: number, head: number | null, lag: number | null, gap_blocks: number,
 *   replicas: Replica[],
 *   heals: {occurred_at: string, db_watermark: number, rpc_height: number, gap_size: number, error: string | null}[],
 *   reorgs: {occurred_at: string, ancestor_block: number, depth: number}[]}} Chain
 * @typedef {{at: number, lag: Record<string, number>, rate: Record<string, number>}} Sample
 * @typedef {{read_only: boolean, samples: Sample[], status: {healthy: boolean, taken_at: string, diagnosis: Finding[],
 *   projections: Projection[], scheduler: Scheduler | null, chains: Chain[]}}} Overview
 * @typedef {{queue: string, ids?: string[], error_reason?: string, entity_type?: string, limit?: number}} Selection
 */

const TOKEN = "holdfast-token";

export class Unauthorized extends Error {}

/** The token goes in a header and not a cookie, so no other site can make a browser send it. */
export const logIn = (/** @type {string} */ token) => sessionStorage.setItem(TOKEN, token);

/**
 * A POST if there is a body.
 * @template Answer
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<Answer>}
 */
export async function call(path, body) {
  const token = sessionStorage.getItem(TOKEN);
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });
  if (response.status === 401) throw new Unauthorized(token ? "That token is wrong." : "");
  const isJson = response.headers.get("content-type") === "application/json";
  const answer = isJson ? await response.json() : { error: await response.text() };
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
