-- A node's heartbeat. ARGV: node id, socket, its stamp, slots or 0 if it is leaving, whether it asks to be drained,
-- capabilities, and then the job id and attempt of each job that it has been sent.
-- Returns whether it is draining, and its jobs as order, id, attempt, timeout, capability, and payload unless it has
-- that; nil if it has been replaced.
local id, socket, stamp, slots, asks_drain, capabilities = unpack(ARGV, 2, 7)
local key, node = node_key(id), load_node(id)
if node and node.socket and node.socket ~= socket and (slots == '0' or tonumber(node.stamp) > tonumber(stamp)) then
  return false
end
if node and (slots == '0' or node.socket ~= socket) then
  call('HDEL', key, 'socket')
  node.socket = nil
  advertise(node)
end
if slots == '0' then return false end

call('ZADD', nodes, clock, id)
if asks_drain == '1' or not (node and node.socket) then
  -- A node's own drain ends with the socket that asked for it, since the next may be a new process.
  if asks_drain == '1' then
    call('HSET', key, 'own_drain', socket)
  elseif node and node.own_drain ~= socket then
    call('HDEL', key, 'own_drain')
  end
  call('HSET', key, 'socket', socket, 'run', cfg.run, 'stamp', stamp, 'slots', slots, 'capabilities', capabilities)
  node = load_node(id)
  advertise(node)
  dispatch(node.capabilities)
end

local sent, jobs = by_name({ unpack(ARGV, 8) }), {}
for i, job_id in ipairs(call('SMEMBERS', base .. 'running:' .. id)) do
  local job = call('HMGET', job_key(job_id), 'attempt', 'timeout', 'capability', 'order')
  local payload = sent[job_id] ~= job[1] and call('HGET', job_key(job_id), 'payload') or ''
  jobs[i] = { tonumber(job[4]), job_id, tonumber(job[1]), tonumber(job[2]), job[3], payload }
end
return { is_draining(node) and 1 or 0, jobs }
