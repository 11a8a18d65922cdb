-- Renews this process's visit, and serves its sockets' requests. ARGV[2]: the requests, as in courier.rs.
local visit, displaced = base .. 'visit:' .. cfg.run, base .. 'displaced:' .. cfg.run
local lapsed = not call('SET', visit, '', 'PX', cfg.lease, 'GET')
local acked, budget = 0, 8 * 1024 * 1024

local function ack(list, ids)
  local head, in_order = call('LRANGE', list, 0, #ids - 1), 0
  while in_order < #ids and head[in_order + 1] == ids[in_order + 1] do in_order = in_order + 1 end
  if in_order > 0 then call('LTRIM', list, in_order, -1) end
  for i = in_order + 1, #ids do call('LREM', list, 1, ids[i]) end
  acked = acked + remove(ids)
end

-- A message that socket after socket has taken and not acked may be what ends them. Each of those claims resets its
-- idle time, so its age is kept here.
local function count_socket(target)
  local key, head = state_key(target), call('LINDEX', list_key(target), 0)
  if not head then return end
  local was = call('HMGET', key, 'head', 'head_since')
  if was[1] ~= head then return call('HSET', key, 'head', head, 'head_since', now, 'head_sockets', 1) end
  local sockets = call('HINCRBY', key, 'head_sockets', 1)
  if sockets > cfg.max_deliveries and now - was[2] >= cfg.dlq_idle and not in_grace() then
    local entry = call('XRANGE', inbox, head, head)[1]
    if entry then set_aside(target, head, entry[2], 'max_deliveries') end
  end
end

-- A new socket always wins. One that comes back after a fault gives way to a later one.
local function attach(request, state)
  if state.socket == request.socket then return true end
  if request.attach > 0 and state.present and state.stamp > request.attach then return false end
  if state.run then
    call('RPUSH', base .. 'displaced:' .. state.run, request.target, state.socket)
    call('PEXPIRE', base .. 'displaced:' .. state.run, cfg.lease * 10)
  end
  state.socket, state.stamp = request.socket, request.attach > 0 and request.attach or math.max(now, state.stamp + 1)
  call('HSET', state_key(request.target), 'run', cfg.run, 'socket', state.socket, 'stamp', state.stamp)
  if request.attach == 0 then count_socket(request.target) end
  return true
end

-- Claims entries from position `from` of the list, in chunks sized to keep within the bytes allowed.
local function claim(target, from, count, bytes)
  local list, entries, chunk = list_key(target), {}, 4
  while #entries < count and bytes > 0 and budget > 0 do
    local ids = call('LRANGE', list, from + #entries, from + math.min(#entries + chunk, count) - 1)
    if #ids == 0 then break end
    -- FORCE, because the inbox's reader may not have got this far.
    ids[#ids + 1] = 'FORCE'
    local claimed, at, largest = call('XCLAIM', inbox, cfg.group, cfg.instance, 0, unpack(ids)), 1, 1
    for i = 1, #ids - 1 do
      local entry = claimed[at]
      if entry and entry[1] == ids[i] then
        at = at + 1
        local _, expires = address_of(entry[1], entry[2])
        if expires and expires <= ttl_clock() then
          set_aside(target, entry[1], entry[2], 'expired')
        else
          local size = #(entry[2][1] == 'payload' and entry[2][2] or by_name(entry[2]).payload)
          entries[#entries + 1] = entry
          bytes, budget, largest = bytes - size, budget - size, math.max(largest, size)
        end
      else
        call('LREM', list, 1, ids[i])
        note_deleted(ids[i])
      end
    end
    chunk = math.max(1, math.min(256, math.floor(bytes / largest)))
  end
  return entries
end

local function serve(request)
  local target, list = request.target, list_key(request.target)
  -- An ack means that the message arrived, whichever socket it arrived on.
  if #request.acks > 0 then ack(list, request.acks) end
  local state = state_of(target)
  if state.epoch ~= request.epoch then return 'sealed' end
  if request.attach and not attach(request, state) or state.socket ~= request.socket then return 'not_yours' end
  if request.detach then call('HDEL', state_key(target), 'run', 'socket') end

  local from, entries = 0, {}
  if request.claim then
    if request.after then
      from = call('LPOS', list, request.after)
      if not from then return 'cursor_gone' end
      from = from + 1
    end
    entries = claim(target, from, request.claim[1], request.claim[2])
  end
  local length = call('LLEN', list)
  if request.leave and length == 0 then
    call('DEL', state_key(target))
    call('ZREM', base .. 'targets', target)
    -- So that a publisher who finishes the move chooses the same home.
    call('SET', base .. 'moved:' .. target, cfg.instance, 'PX', cfg.lease)
    return 'sealed'
  end
  return { state.stamp, request.claim and length > from + #entries and 1 or 0, entries }
end

local replies = {}
for i, request in ipairs(cjson.decode(ARGV[2])) do replies[i] = serve(request) end
return { lapsed and 1 or 0, call('LPOP', displaced, 2000) or {}, replies, acked, tally.buried, tally.deleted }
