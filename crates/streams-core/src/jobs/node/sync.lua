-- One round between a node's instance and Redis: a heartbeat, the node's reports, and the jobs that
-- it should now have.
--
-- From ARGV[3] on come each report's job id, attempt, kind and body. Results for jobs in a row of
-- one lot come as one, with their bodies joined. Reports are numbered from `args.first_report`.
local FIELDS_IN_TAIL = 4
local MOST_EVENTS = 100000
local PAYLOAD_BYTES = 4 * 1024 * 1024

local id = args.node_id
local socket = args.socket
local changed = key('changed', id)
local tail = ARGV
local has_reports = #tail > 2

advance_clock()
-- The reply says all that a notice would.
is_notified[id] = true

local function has_later_socket(node)
  return node and node.socket and node.socket ~= socket and tonumber(node.stamp) > args.stamp
end

-- Makes this socket the node's.
local function attach(node)
  if node then
    update(node, { socket = false })
    advertise(node)
    if args.boot and node.boot and args.boot ~= node.boot then lose_jobs(node, true) end
    -- The socket before may still hold reports, which come first.
    if node.keeper and node.keeper ~= socket then
      local heard_at = tonumber(call('ZSCORE', nodes, id)) or clock
      update(node, { predecessor = node.keeper, predecessor_until = heard_at + cfg.silence })
    end
    -- A node's own drain ends with the socket that asked for it, since the next may be a new
    -- process.
    if node.own_drain ~= socket then update(node, { own_drain = false }) end
  end
  update(node or { key = key('node', id) }, {
    socket = socket,
    keeper = socket,
    run = cfg.run,
    stamp = args.stamp,
    slots = args.slots,
    offered = args.share and args.share.offered or false,
    elsewhere = args.share and args.share.elsewhere or false,
    capabilities = args.capabilities,
    boot = args.boot or false,
  })
  node = load_node(id)
  if #describe_rests(node) > 0 then call('SADD', resting_nodes, id) end
  return node
end

-- On a Cluster, the node's link moves its slots between shards.
local function take_share(node)
  local has_changed = node.slots ~= args.slots or node.elsewhere ~= args.share.elsewhere
  if has_changed then update(node, { slots = args.slots, elsewhere = args.share.elsewhere }) end
end

-- How many jobs wait that the node could run. It is to be woken when an empty queue gets one.
local function count_waiting(node)
  local waiting = 0
  for _, capability in ipairs(capabilities_of(node)) do
    local length = count_jobs_in(key('queue', capability))
    if length == 0 then call('SADD', key('listening', capability), id) end
    waiting = waiting + length
  end
  return waiting
end

local function waits_for_predecessor(node)
  local has_one = node and node.predecessor and node.predecessor ~= socket
  return has_one and clock < tonumber(node.predecessor_until)
end

-- The mark makes it safe to send again a report whose answer was lost.
local function was_applied(job, number)
  if not job.mark then return false end
  local marked_by, last = string.match(job.mark, '^(.*) (%d+)$')
  return marked_by == socket and tonumber(last) >= number
end

-- Returns whether the report was of use, or nil if it has to wait.
local function apply(number, job_id, attempt, kind, body)
  local job = load_brief(job_id)
  if job and was_applied(job, number) then return true end
  if not runs_on(job, id) or job.attempt ~= tonumber(attempt) then return false end
  if kind == 'progress' and is_streamed(job) and call('XLEN', events) >= MOST_EVENTS then
    return nil
  end
  -- It is stored with the change that the report makes.
  job.mark = mark_of(socket, number)
  job.is_reported = true
  if kind == 'progress' then
    add_progress(job, body, socket, number)
  elseif kind == 'result' then
    succeed(job, body)
  elseif kind == 'failure' then
    fail_attempt(load_history(job), 'job_failed', body)
  else
    give_up(job, 'job_failed', body)
  end
  return true
end

-- An answer for each report, up to the first that has to wait.
local accepted = {}

-- Applies the reports of one item of the tail. Returns whether none has to wait.
local function apply_item(node, first_id, attempt, kind, body)
  local bodies = kind == 'result' and split_results(body) or { body }
  local may_be_packed = node and kind == 'result' and attempt == '1'
  local at = 1
  while at <= #bodies do
    local job_id = id_ahead(first_id, at - 1)
    local number = args.first_report + #accepted
    local count = may_be_packed and succeed_packed(node, socket, job_id, bodies, at, number) or 0
    local is_of_use = count > 0 or apply(number, job_id, attempt, kind, bodies[at])
    if is_of_use == nil then return false end
    for i = #accepted + 1, #accepted + math.max(1, count) do
      accepted[i] = is_of_use
      at = at + 1
    end
  end
  return true
end

-- Returns whether none has to wait.
local function apply_reports(node)
  if waits_for_predecessor(node) then return not has_reports end
  local first_ids = {}
  for at = 3, #tail, FIELDS_IN_TAIL do
    append(first_ids, tail[at])
  end
  read_packs(first_ids)
  for at = 3, #tail, FIELDS_IN_TAIL do
    if not apply_item(node, unpack(tail, at, at + FIELDS_IN_TAIL - 1)) then return false end
  end
  return true
end

local function time_left(job)
  return (tonumber(call('ZSCORE', deadlines, job.id)) or clock) - clock
end

local function time_out_overdue()
  for job_id, attempt in pairs(args.overdue) do
    local job = load_job(job_id)
    if runs_on(job, id) and job.attempt == attempt and time_left(job) <= 0 then time_out(job) end
  end
end

-- The socket is closed, or has been replaced.
local function leave(node, has_reported_all)
  if node.socket == socket then
    update(node, { socket = false })
    offer(node)
  end
  if node.keeper == socket then
    call('ZADD', nodes, clock, id)
    if has_reported_all then update(node, { keeper = false }) end
  elseif node.predecessor == socket then
    local is_done = args.is_closed and has_reported_all
    if is_done then
      update(node, { predecessor = false, predecessor_until = false })
    elseif has_reports then
      update(node, { predecessor_until = clock + cfg.silence })
    end
  end
end

local function release_withheld(node)
  local job = node.withheld and load_job(node.withheld)
  if runs_on(job, id) and job.sent_to == '' and node.running > job.company then return end
  if job then call('SADD', changed, job.id) end
  if node.withheld then update(node, { withheld = false }) end
end

-- An attempt's time starts when its socket gets it. If this socket asks twice, a reply was lost.
-- Returns the time that it has.
local function hand_over(job)
  call('HSET', hash_of(job), 'sent_to', socket)
  if job.sent_to ~= '' and job.sent_to ~= socket then return math.max(0, time_left(job)) end
  defer_call('ZADD', deadlines, clock + job.timeout, job.id)
  return job.timeout
end

-- The jobs that may differ from what the instance knows, but for those that this script started.
-- With `args.sent`, every job is compared.
local function take_changed(node)
  local candidates = call('SMEMBERS', args.sent and node.running_key or changed)
  call('DEL', changed)
  if #candidates == 0 then return candidates end
  read_packs(candidates)

  local is_new = {}
  for _, job_id in ipairs(node.started) do
    is_new[job_id] = true
  end
  local function is_known(job_id)
    local sent = args.sent and args.sent[job_id]
    return sent and sent == (load_brief(job_id) or NOTHING).attempt
  end
  local ids = {}
  for _, job_id in ipairs(candidates) do
    if not is_new[job_id] and not is_known(job_id) then append(ids, job_id) end
  end
  return ids
end

-- What the reply says of the jobs that it gives the node: `StartedColumns` in Rust.
local first_ids, orders, attempts, timeouts, times_left, requests = {}, {}, {}, {}, {}, {}
-- The packs among them, as keys.
local is_given = {}
local bytes = 0
-- The ids of jobs that the node has no more.
local ended = {}
local has_more = false

-- `first` is the first of these jobs, or their pack.
local function give(job_ids, first, attempt, left)
  append(first_ids, job_ids[1])
  append(orders, first.order)
  append(attempts, attempt)
  append(timeouts, first.timeout)
  append(times_left, left)
  append(requests, requests_of(job_ids))
  bytes = bytes + size_of(first) * #job_ids
end

-- Puts a job in the reply, as given or as ended. One that `is_new` was started by this script.
local function tell_of(job_id, node, is_new)
  if is_given[packed[job_id]] then return end
  local is_reply_full = bytes >= PAYLOAD_BYTES
  local pack = not is_reply_full and send_packed(job_id, node)
  if pack then
    is_given[pack] = true
    if not is_new then set_deadline(pack) end
    return give(pack.ids, pack, 1, pack.timeout)
  end

  local job = load_brief(job_id)
  if not runs_on(job, id) then
    append(ended, job_id)
    node.running = node.running - call('SREM', node.running_key, job_id)
  elseif job_id == node.withheld then
    append(ended, job_id)
  elseif is_reply_full then
    has_more = true
    defer_call('SADD', changed, job_id)
  else
    give({ job_id }, job, job.attempt, hand_over(job))
  end
end

local function assignments(node)
  release_withheld(node)
  for _, job_id in ipairs(take_changed(node)) do
    tell_of(job_id, node, false)
  end
  for i = 1, #node.started do
    tell_of(node.started[i], node, true)
  end
  return record({
    is_draining = is_draining(node),
    all_job_ids = args.sent and call('SMEMBERS', node.running_key),
    withheld = node.withheld,
    count = node.running,
    waiting = args.share and count_waiting(node) or 0,
    started = { first_ids, orders, attempts, timeouts, times_left, requests },
    ended = ended,
    has_more = has_more,
  })
end

return writing(function()
  local node = load_node(id)
  local is_current = not args.is_closed and not has_later_socket(node)
  if is_current then
    if not (node and node.socket == socket) then node = attach(node) end
    if args.share then take_share(node) end
    call('ZADD', nodes, clock, id)
    if args.asks_drain then update(node, { own_drain = socket }) end
    node.asking = true
    node.started = {}
    offer(node)
  end

  local has_applied_all = apply_reports(node)
  local has_reported_all = has_applied_all and not args.has_more_reports
  if is_current and not waits_for_predecessor(node) then time_out_overdue() end
  if node and not is_current then leave(node, has_reported_all) end
  dispatch()
  return record({
    accepted = accepted,
    assignments = is_current and assignments(node),
    outcomes = outcomes,
    has_events = has_events(),
  })
end)
