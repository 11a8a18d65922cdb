-- What the job scripts share.
--   job:ID       a job            queue:CAPABILITY  its waiting jobs, oldest first
--   node:ID      a node           free:CAPABILITY   its nodes that can take one, least loaded first
--   running:ID   a node's jobs    deadlines, nodes  when running jobs time out, and when nodes were last heard from
local events, deadlines, nodes, queued = base .. 'events', base .. 'deadlines', base .. 'nodes', base .. 'queued'
local quote = cjson.encode

-- Timeouts and grace run on this clock, which stands nearly still while no instance reaches Redis.
local clock
do
  local was = call('HMGET', base .. 'clock', 'time', 'at')
  clock = (tonumber(was[1]) or 0) + math.max(0, math.min(now - (tonumber(was[2]) or now), 1000))
  call('HSET', base .. 'clock', 'time', clock, 'at', now)
end

local function job_key(id) return base .. 'job:' .. id end
local function node_key(id) return base .. 'node:' .. id end

local function load_job(id)
  local fields = { 'state', 'session', 'capability', 'order', 'attempt', 'last_attempt', 'node', 'timeout', 'once' }
  local found, job = call('HMGET', job_key(id), unpack(fields)), { id = id }
  for i, name in ipairs(fields) do job[name] = found[i] end
  return job.state and job
end

local function load_node(id)
  local node = by_name(call('HGETALL', node_key(id)))
  if not node.slots then return nil end
  node.id, node.capabilities = id, cjson.decode(node.capabilities)
  table.insert(node.capabilities, '')
  return node
end

-- At an operator's word, or at its own.
local function is_draining(node) return (node.draining or node.own_drain) ~= nil end

-- Lists the node as free, or not, to match its state.
local function advertise(node)
  local load = call('SCARD', base .. 'running:' .. node.id) / node.slots
  for _, capability in ipairs(node.capabilities) do
    if node.socket and not is_draining(node) and load < 1 then
      call('ZADD', base .. 'free:' .. capability, load, node.id)
    else
      call('ZREM', base .. 'free:' .. capability, node.id)
    end
  end
end

-- Tells the node's instance that its jobs have changed. If that is lost, the node's next heartbeat shows it.
local function changed(node)
  advertise(node)
  if not node.socket then return end
  call('RPUSH', base .. 'notices:' .. node.run, node.id)
  call('PEXPIRE', base .. 'notices:' .. node.run, 10000)
end

-- Starts queued jobs of these capabilities, oldest first, while a node has room.
local function dispatch(capabilities)
  while true do
    local job, free
    for _, capability in ipairs(capabilities) do
      local head = call('ZRANGE', base .. 'queue:' .. capability, 0, 0)[1]
      local able = head and call('ZRANGE', base .. 'free:' .. capability, 0, 1)
      local next_job = able and able[1] and load_job(head)
      if next_job and (not job or tonumber(next_job.order) < tonumber(job.order)) then job, free = next_job, able end
    end
    if not job then return end
    -- The node that failed it gets it again only if no other can.
    local node = load_node(free[1] == job.node and free[2] or free[1])
    call('ZREM', base .. 'queue:' .. job.capability, job.id)
    call('ZREM', queued, job.id)
    call('HSET', job_key(job.id), 'state', 'running', 'node', node.id, 'attempt', job.attempt + 1)
    call('SADD', base .. 'running:' .. node.id, job.id)
    call('ZADD', deadlines, clock + job.timeout, job.id)
    changed(node)
  end
end

local function enqueue(job)
  call('HSET', job_key(job.id), 'state', 'queued')
  call('ZADD', base .. 'queue:' .. job.capability, job.order, job.id)
  call('ZADD', queued, now, job.id)
end

-- Takes the job from its queue or its node. Returns the capabilities that may now have room.
local function withdraw(job)
  call('ZREM', base .. 'queue:' .. job.capability, job.id)
  call('ZREM', queued, job.id)
  call('ZREM', deadlines, job.id)
  local node = job.state == 'running' and call('SREM', base .. 'running:' .. job.node, job.id) and load_node(job.node)
  if not node then return { job.capability } end
  changed(node)
  return { job.capability, unpack(node.capabilities) }
end

-- Sends the submitter a frame with these further JSON members, or keeps it for a submitter that polls.
local function tell(job, kind, members)
  local seq = call('HINCRBY', job_key(job.id), 'seq', 1)
  local frame = string.format('{"type":"%s","job_id":%s,"seq":%d,"attempt":%d,', kind, quote(job.id), seq, job.attempt)
    .. members .. '}'
  if job.session ~= '' then
    call('XADD', events, '*', 'session', job.session, 'id', job.id .. '/' .. job.order .. '/' .. seq, 'frame', frame)
  elseif kind == 'job_progress' then
    call('ZADD', base .. 'progress:' .. job.id, seq, frame)
    call('ZREMRANGEBYRANK', base .. 'progress:' .. job.id, 0, -1001)
  end
end

-- `outcome` is a JSON member with a leading comma, or ''.
local function finish(job, state, outcome)
  local freed = withdraw(job)
  call('HSET', job_key(job.id), 'state', state, 'outcome', outcome)
  call('HDEL', job_key(job.id), 'payload')
  tell(job, 'job_result', '"state":"' .. state .. '"' .. outcome)
  call('SREM', base .. 'session:' .. job.session, job.id)
  for _, key in ipairs({ job_key(job.id), base .. 'progress:' .. job.id, job.once or nil }) do
    call('PEXPIRE', key, cfg.result_ttl)
  end
  dispatch(freed)
end

local function fail_attempt(job, reason, detail)
  if tonumber(job.attempt) < tonumber(job.last_attempt) then
    local freed = withdraw(job)
    enqueue(job)
    return dispatch(freed)
  end
  local kept = call('HMGET', job_key(job.id), 'header', 'payload')
  call('XADD', events, '*', 'dlq', cfg.instance, 'id', job.id, 'reason', reason, 'error', detail,
    'deliveries', job.attempt, 'payload', string.sub(kept[1], 1, -2) .. ',"payload":' .. kept[2] .. '}')
  finish(job, 'failed', ',"reason":"' .. reason .. '","error":' .. quote(detail))
end

local function stats()
  local oldest = call('ZRANGE', queued, 0, 0, 'WITHSCORES')[2]
  return quote({
    queued = call('ZCARD', queued),
    running = call('ZCARD', deadlines),
    oldest_age_seconds = oldest and math.max(0, now - oldest) / 1000,
    nodes = call('ZCARD', nodes),
    unrelayed = call('XLEN', events),
  })
end

