-- The queue's numbers, and the oldest job that no node can take.

local JOBS_SEARCHED = 200
local CAPABILITIES_SEARCHED = 1000
local NODES_SEARCHED = 1000

local function served_capabilities()
  local is_served = {}
  for _, id in ipairs(call('ZRANGE', nodes, 0, -1)) do
    local node = load_node(id)
    if node and takes_jobs(node) then
      for _, capability in ipairs(capabilities_of(node)) do
        is_served[capability] = true
      end
    end
  end
  return is_served
end

local function find_unserved()
  if call('EXISTS', queued) == 0 or call('ZCARD', nodes) > NODES_SEARCHED then return nil end
  local is_served = served_capabilities()

  -- Version 0.1 does not list the capabilities of its jobs, so the oldest are looked at too.
  local candidates = call('ZRANGE', queued, 0, JOBS_SEARCHED - 1)
  for _, capability in ipairs(call('SRANDMEMBER', wanted_capabilities, CAPABILITIES_SEARCHED)) do
    if not is_served[capability] then
      append(candidates, call('ZRANGE', key('queue', capability), 0, 0)[1])
    end
  end

  local oldest
  read_packs(candidates)
  for _, id in ipairs(candidates) do
    local capability = (load_brief(id) or NOTHING).capability
    local since = capability and not is_served[capability] and tonumber(call('ZSCORE', queued, id))
    if since and (not oldest or since < oldest.since) then
      oldest = { capability = capability, since = since }
    end
  end
  return oldest and record({
    capability = oldest.capability ~= '' and oldest.capability,
    age_seconds = age_of(oldest.since),
  })
end

return queue_stats(find_unserved())
