// Each chain's progress, providers, heals and reorgs.

import { badge, el, facts, hint, section, span, table, time } from "./dom.js";

/** @type {(chain: import("./api.js").Chain) => Node[]} */
function chain(it) {
  const writer = it.replicas.find((replica) => replica.role === "writer");
  const left = (it.lag ?? 0) + it.gap_blocks;
  const working = left ? badge("catching up", "warn") : badge("caught up", "good");
  const progress = section(
    `Chain ${it.chain_id}`,
    it.head !== null && el("progress", { max: it.head + 1, value: it.head + 1 - left }),
    facts([
      ["State", !writer ? badge("no writer", "bad") : writer.stalled ? badge("stalled", "bad") : working],
      ["Cursor", it.cursor],
      ["Head", it.head],
      ["Blocks to backfill", it.gap_blocks],
      ["Blocks per second", writer?.blocks_per_second],
      ["Time to go", writer?.eta_seconds ? span(writer.eta_seconds) : null],
      ["Idle", writer && span(writer.idle_seconds)],
      ["Watchdog", writer && (writer.deadlock_watchdog_enabled ? "on" : "off")],
      ["Eco-Mode", writer && (writer.eco_mode ? "on" : "off")],
    ]),
  );
  const providers = (writer?.providers ?? []).map((it) => [it.url, it.head, it.max_range, it.error ?? badge("ok", "good")]);
  const heals = it.heals.map((heal) => [
    time(heal.occurred_at),
    heal.db_watermark,
    heal.rpc_height,
    heal.gap_size,
    heal.error ?? badge("healed", "good"),
  ]);
  const reorgs = it.reorgs.map((reorg) => [time(reorg.occurred_at), reorg.ancestor_block, reorg.depth]);
  const columns = el("div", { className: "columns" }, progress);
  columns.append(
    section("Providers", table(["URL", "Head", "Range", "State"], providers, "No writer is running.")),
    section("Healing events", table(["When", "From block", "To block", "Gap", "Outcome"], heals, "None.")),
    section("Reorgs", table(["When", "Back to block", "Depth"], reorgs, "None.")),
  );
  return [columns];
}

/** @type {(overview: import("./api.js").Overview) => Node[]} */
export const indexer = ({ status }) =>
  status.chains.length ? status.chains.flatMap(chain) : [section("Indexer", hint("No chain is indexed."))];
