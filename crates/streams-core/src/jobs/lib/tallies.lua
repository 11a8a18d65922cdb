-- For the metrics: how attempts and jobs have ended in this script. Each item has a capability, an
-- outcome, a count, and for those that were running, pairs of milliseconds and how many took them.
local outcomes = {}
local outcomes_by_capability = {}

local function count_outcomes(capability, outcome, started_at, count)
  local by_outcome = outcomes_by_capability[capability] or {}
  outcomes_by_capability[capability] = by_outcome
  local item = by_outcome[outcome]
  if not item then
    item = { capability, outcome, 0, {} }
    by_outcome[outcome] = item
    append(outcomes, item)
  end
  item[3] = item[3] + count
  if started_at then add_pair(item[4], math.max(0, now - started_at), count) end
end

