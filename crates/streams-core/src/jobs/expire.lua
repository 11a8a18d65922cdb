-- Moves the clock on, takes jobs from nodes that have gone, and tidies the lists.
local MOST_JOBS = 1000
local MOST_NODES = 1000
local MOST_UNLISTED = 50000
local CAPABILITIES_CHECKED = 16

local function heard_before(moment)
  return call('ZRANGEBYSCORE', nodes, '-inf', moment, 'LIMIT', 0, MOST_NODES)
end

local function disconnect_silent_nodes()
  for _, id in ipairs(heard_before(clock - cfg.silence)) do
    local node = load_node(id)
    if node and node.socket then
      update(node, { socket = false })
      advertise(node)
    end
  end
end

local function delete_lost_nodes()
  local lost = 0
  for _, id in ipairs(heard_before(clock - cfg.grace)) do
    if lost >= MOST_JOBS then break end
    local node = load_node(id)
    if node then
      lost = lost + node.running
      lose_jobs(node, false)
    end
    delete_node(id)
  end
end

local function overdue_jobs()
  local members = call('ZRANGEBYSCORE', deadlines, '-inf', clock, 'LIMIT', 0, MOST_JOBS)
  read_packs(members)
  local ids = {}
  for _, member in ipairs(members) do
    if #ids < MOST_JOBS then extend(ids, jobs_of_member(member)) end
  end
  return ids
end

-- A node's keeper may hold a result that has yet to get here, so only it can tell that a job is
-- late.
local function time_out_unkept_jobs()
  for _, id in ipairs(overdue_jobs()) do
    local job = load_job(id)
    if job and job.state == 'running' then
      local node = load_node(job.node)
      local has_keeper = node and node.keeper and (is_kept(node) or not node.socket)
      if not has_keeper then time_out(job) end
    else
      call('ZREM', deadlines, id)
    end
  end
end

local function tidy_lists()
  for _, id in ipairs(call('SRANDMEMBER', resting_nodes, MOST_NODES)) do
    local node = load_node(id)
    if not node or #describe_rests(node) == 0 then call('SREM', resting_nodes, id) end
  end
  for _, capability in ipairs(call('SRANDMEMBER', wanted_capabilities, CAPABILITIES_CHECKED)) do
    if call('EXISTS', key('queue', capability)) == 0 then
      call('SREM', wanted_capabilities, capability)
    end
  end
  -- The followers of a pack whose key was lost would otherwise count for ever.
  if call('EXISTS', queued, deadlines) == 0 then call('DEL', followers) end
  local kept_since = now - cfg.result_ttl
  for _, state in ipairs({ 'done', 'failed', 'cancelled' }) do
    local ended = key('ended', state)
    if (first_score(ended) or now) < kept_since then
      local expired = count_up_to(ended, kept_since, '')
      call('ZREMRANGEBYRANK', ended, 0, math.min(expired, MOST_UNLISTED) - 1)
    end
  end
end

return writing(function()
  advance_clock()
  disconnect_silent_nodes()
  delete_lost_nodes()
  time_out_unkept_jobs()
  tidy_lists()
  dispatch()
  return record({ stats = queue_stats(), outcomes = outcomes, may_spread = not old_version_runs })
end)
