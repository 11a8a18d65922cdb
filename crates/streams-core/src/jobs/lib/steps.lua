-- The steps of packed jobs. A busy Redis spends its time here, and as much of it on Lua's
-- calls and tables as on commands. So these take a pack at a time, and do without `load_brief`.
--
-- Each does for packed jobs what the function that it names does for a hash.

-- Stores new jobs as one pack, and does as `enqueue`. `texts` has the id, the `id` or '', and the
-- request of each, from `at` on. Only a job that is alone may be `due` later.
local function submit_packed(terms, texts, at, count, once_keys, order, due)
  local ids, requests = {}, {}
  local longest = 0
  for i = 1, count do
    local id, request = texts[at + i * 3 - 3], texts[at + i * 3 - 1]
    ids[i] = id
    requests[i * 2 - 1] = id
    requests[i * 2] = request
    if #request > longest then longest = #request end
  end
  call('HSET', requests_key(ids[1]), unpack(requests))

  local pack = {
    ids = ids,
    order = order,
    bytes = longest,
    once = once_keys,
    timeout = terms.timeout_ms,
    capability = terms.capability,
    session = terms.session,
    options = terms.options,
    last_attempt = terms.max_attempts,
  }
  remember(pack)
  unsaved[pack] = true
  enqueue(ids[1], pack, due)
  add_followers(pack, count - 1)

  local ids_by_once = {}
  for i, once_key in ipairs(once_keys or NOTHING) do
    add_pair(ids_by_once, once_key, ids[i])
  end
  if once_keys then call_now('MSET', unpack(ids_by_once)) end
end

local function set_deadline(pack)
  defer_call('ZADD', deadlines, clock + pack.timeout, pack.ids[1])
end

local function start_pack(pack, node)
  dequeue(pack.ids[1], pack.capability)
  add_followers(pack, 1 - #pack.ids)
  pack.node = node.id
  pack.started_at = now
  unsaved[pack] = true
  set_deadline(pack)
  add_followers(pack, #pack.ids - 1)
  defer_all('SADD', node.running_key, pack.ids)
end

-- As `start`, for the jobs of one queue from `ids[first]` to `ids[last]`, on a node that is kept.
-- Stops at one that is not packed and waiting. Returns how many it started.
--
-- The node's instance is told of each pack by its first job. If the pack is split before it is
-- sent, the instance finds that it lacks some jobs, and compares them all.
local function start_packed(ids, first, last, node)
  local first_ids = {}
  local started = 0
  while first + started <= last do
    local id = ids[first + started]
    if not packed[id] or packed[id].node then break end
    local pack = cut(id, last - first + 1 - started)
    start_pack(pack, node)
    append(first_ids, id)
    started = started + #pack.ids
  end
  if started == 0 then return 0 end

  node.running = node.running + started
  offer(node)
  if node.asking then extend(node.started, first_ids) else notify(node, first_ids) end
  return started
end

-- As `hand_over`, for the job's whole pack, if that runs on the node and has yet to be sent.
-- Returns the pack.
local function send_packed(id, node)
  local pack = pack_of(id)
  if not pack or pack.node ~= node.id or pack.sent_to then return nil end
  pack.sent_to = node.socket
  unsaved[pack] = true
  return pack
end

-- Stores the job's `seq`, if it is packed and the report is from the socket that it was given to.
-- Returns whether it did.
local function progress_packed(job, socket, report)
  if not packed[job.id] or job.sent_to ~= socket then return false end
  local pack = cut(job.id, 1)
  pack.report = report
  pack.seq = job.seq
  unsaved[pack] = true
  return true
end
