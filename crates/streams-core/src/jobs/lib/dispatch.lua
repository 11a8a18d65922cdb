-- Giving waiting jobs to free nodes.

-- The rest wait for the next script, which is a node's heartbeat at the latest.
local MOST_STARTS = 1000
local NODES_CONSIDERED = 8

-- A node that is `asking` has run this script, and finds the job's id in its `started`.
local function start(job, node)
  local is_usual = packed[job.id] and is_kept(node) and not is_resting(node, job.capability)
  if is_usual then return start_packed({ job.id }, 1, 1, node) end

  call_now('HSET', hash_of(job),
    'state', 'running',
    'node', node.id,
    'attempt', job.attempt + 1,
    'started_at', now,
    'sent_to', is_kept(node) and '' or node.socket)
  defer_call('ZADD', deadlines, clock + job.timeout, job.id)
  defer_call('SADD', node.running_key, job.id)
  node.running = node.running + 1
  dequeue(job.id, job.capability)

  if job.company then
    call('ZADD', key('suspects', node.id), job.company, job.id)
    node.capacity = nil
    if node.running > job.company and is_kept(node) then update(node, { withheld = job.id }) end
  end
  local health = health_of(node, job.capability)
  if health.rested_at then
    health.probe = job.id
    save_health(node, job.capability, health)
  end
  offer(node)
  local is_sent_now = node.asking and not job.company
  if is_sent_now then append(node.started, job.id) else notify(node, { job.id }) end
end

-- A listed job is checked before it is used, and unlisted if the list was wrong.
local function load_queued(id, capability)
  local job = load_brief(id)
  if not (job and job.state == 'queued') then
    dequeue(id, capability)
    return nil
  end
  return job.attempt > 0 and load_history(job) or job
end

local function advertise_offered()
  for id in pairs(nodes_to_offer) do
    nodes_to_offer[id] = nil
    local node = load_node(id)
    if node then advertise(node) end
  end
end

-- Reads the least loaded nodes of a capability, and as many of its jobs as they may need. The view
-- is good for `starts_left` starts. There is none where nothing can start.
local function open_view(capability)
  advertise_offered()
  local queue = key('queue', capability)
  if call('EXISTS', queue) == 0 then return nil end
  local listed = call('ZRANGE', key('free', capability), 0, NODES_CONSIDERED - 1)
  local free = {}
  local room = 0
  for _, id in ipairs(listed) do
    local node = load_node(id)
    if node and has_room(node) and is_open_to(node, capability) then
      append(free, node)
      room = room + node.slots - node.running
    else
      call('ZREM', key('free', capability), id)
    end
  end
  if #free == 0 then return nil end
  -- After so many, a node that is not in the view may be the least loaded.
  local is_partial = #listed == NODES_CONSIDERED
  local starts = is_partial and NODES_CONSIDERED or math.min(room, MOST_STARTS)
  local ids = jobs_from(queue, 0, starts + REST_AFTER)
  return {
    capability = capability,
    free = free,
    is_partial = is_partial,
    starts_left = starts,
    ids = ids,
    read = 0,
    jobs = {},
  }
end

-- The job at this position from the head of the view.
local function job_in(view, position)
  while not view.jobs[position] and view.read < #view.ids do
    view.read = view.read + 1
    append(view.jobs, load_queued(view.ids[view.read], view.capability))
  end
  return view.jobs[position]
end

-- The oldest jobs may be what is wrong, so a resting node is tried with the last, or with any.
local function choose_probe(node, capability)
  local queue = key('queue', capability)
  local function job_at(position)
    local ids = jobs_from(queue, position, 1)
    return ids[1] and load_queued(ids[#ids], capability)
  end
  local last = job_at(-1)
  if last and not has_failed_on(last, node) then return last end
  return job_at(now % math.max(1, call('ZCARD', queue)))
end

local function less_loaded(chosen, node)
  return chosen and load_of(chosen) <= load_of(node) and chosen or node
end

-- The least loaded working node that has not failed the job, or else one that has succeeded since.
-- The second value is a node that has not.
local function choose_node(job, free)
  local untried, recovered, doubtful
  for _, node in ipairs(free) do
    local health = health_of(node, job.capability)
    if not health.rested_at and has_room(node) then
      if not has_failed_on(job, node) then
        untried = less_loaded(untried, node)
      elseif contains(health.streak, job.id) then
        doubtful = less_loaded(doubtful, node)
      else
        recovered = less_loaded(recovered, node)
      end
    end
  end
  return untried or recovered, doubtful
end

-- The view's next job that can start, its node, and its position unless it is a probe.
local function find_start(view)
  local capability = view.capability
  for _, node in ipairs(view.free) do
    local is_due = is_resting(node, capability) and has_room(node) and is_open_to(node, capability)
    local probe = is_due and choose_probe(node, capability)
    if probe then return probe, node end
  end

  -- Other work goes first to a node that has just failed, since that shows whose fault it was. One
  -- that is not resting has failed fewer jobs than this in a row, so it is open to one of them.
  local last_resort, its_node
  for position = 1, REST_AFTER do
    local job = job_in(view, position)
    if not job then break end
    local node, doubtful = choose_node(job, view.free)
    if node then return job, node, position end
    -- A job that names its own backoff has had the pause that it wants.
    local has_paused = doubtful
      and (options_of(job).backoff_ms or clock >= health_of(doubtful, capability).next_try)
    if not last_resort and has_paused and not has_untried_node(job) then
      last_resort = position
      its_node = doubtful
    end
  end
  if last_resort then return view.jobs[last_resort], its_node, last_resort end
end

-- As `find_start`, in the capability's view, which it opens or renews in `views`.
local function find_start_for(capability, views)
  local view = views[capability]
  if view then
    local job, node, position = find_start(view)
    if job or not view.is_partial then return job, node, position end
  end
  views[capability] = open_view(capability)
  if views[capability] then return find_start(views[capability]) end
end

-- Whether the node is the only one that the view's jobs can go to.
local function is_only_taker(node, view)
  return #view.free == 1 and not view.is_partial and not is_resting(node, view.capability)
end

-- There is nothing to choose, so the packed jobs at the head of the view start together. The first
-- of them is the only one that the view has loaded. Returns how many there were.
local function fill_node(node, view)
  local first = view.read
  local is_at_head = view.jobs[1].id == view.ids[first]
  if not is_at_head or not is_kept(node) or expands_every_job then return 0 end
  local room = math.min(view.starts_left, node.capacity - node.running)
  local started = start_packed(view.ids, first, math.min(first + room - 1, #view.ids), node)
  if started > 0 then view.read = first + started - 1 end
  return started
end

-- Starts the first job in order among all `views`, and any that are sure to follow it. Returns
-- whether there was one.
local function start_next(views)
  local first_job, first_node, first_position
  local rivals = 0
  for capability in pairs(capabilities_to_dispatch) do
    local job, node, position = find_start_for(capability, views)
    if job then rivals = rivals + 1 else capabilities_to_dispatch[capability] = nil end
    if job and (not first_job or rank_of(job) < rank_of(first_job)) then
      first_job, first_node, first_position = job, node, position
    end
  end
  if not first_job then return false end

  local view = views[first_job.capability]
  local has_no_choice = first_position and rivals == 1 and is_only_taker(first_node, view)
  local started = has_no_choice and fill_node(first_node, view) or 0
  if started == 0 then start(first_job, first_node) end
  view.starts_left = view.starts_left - math.max(1, started)
  if first_position then table.remove(view.jobs, first_position) end
  if not first_position or view.starts_left == 0 then views[view.capability] = nil end
  return true
end

-- Starts waiting jobs, in their order, wherever this script has made room or added one.
local function dispatch()
  for id in pairs(nodes_to_offer) do
    local node = load_node(id)
    for _, capability in ipairs(node and capabilities_of(node) or NOTHING) do
      capabilities_to_dispatch[capability] = true
    end
  end
  local views = {}
  for _ = 1, MOST_STARTS do
    if not start_next(views) then break end
  end
  advertise_offered()

  for capability in pairs(has_grown) do
    has_grown[capability] = nil
    if call('EXISTS', key('queue', capability)) == 1 then
      call('SADD', wanted_capabilities, capability)
      wake_listeners(capability)
    end
  end
end

