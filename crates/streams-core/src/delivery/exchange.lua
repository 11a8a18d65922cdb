-- Renews this process's visit, and serves its sockets' requests.
local MOST_CLAIMED_AT_ONCE = 256

-- How many more bytes the whole reply may hold.
local reply_room = 8 * 1024 * 1024

local function take_off(list, ids)
  if #ids == 1 then return call('LREM', list, 1, ids[1]) end
  local head = call('LRANGE', list, 0, #ids - 1)
  local in_order = 0
  while in_order < #ids and head[in_order + 1] == ids[in_order + 1] do
    in_order = in_order + 1
  end
  if in_order > 0 then call('LTRIM', list, in_order, -1) end
  for i = in_order + 1, #ids do
    call('LREM', list, 1, ids[i])
  end
end

-- An ack means that the message arrived, whichever socket it arrived on. Removing the entries of
-- all sockets together costs far less. Returns how many there were.
local function take_acks()
  local ids = {}
  local count = 0
  for _, request in ipairs(args.requests) do
    for _, id in ipairs(request.acks) do
      count = count + 1
      ids[count] = id
    end
  end
  if count == 0 then return 0 end
  local removed = remove(ids)
  for _, request in ipairs(args.requests) do
    if #request.acks > 0 then take_off(list_key(request.target), request.acks) end
  end
  return removed
end

-- A message that socket after socket has taken and not acked may be what ends them. Each of those
-- claims resets its idle time, so its age is kept here.
local function count_socket(target)
  local key = state_key(target)
  local head = call('LINDEX', list_key(target), 0)
  if not head then return end
  local counted_head, since = unpack(call('HMGET', key, 'head', 'head_since'))
  if counted_head ~= head then
    return call('HSET', key, 'head', head, 'head_since', now, 'head_sockets', 1)
  end
  local sockets = call('HINCRBY', key, 'head_sockets', 1)
  if sockets > cfg.max_deliveries and now - since >= cfg.dlq_idle and not in_grace() then
    local entry = find_entry(head)
    if entry then set_aside(target, entry, 'max_deliveries') end
  end
end

-- Makes the request's socket the target's. A new socket always wins. One that comes back after a
-- fault gives way to a later one.
local function attach(request, state)
  local is_new = request.attach == 0
  if state.socket == request.socket then return end
  if not is_new and state.present and state.stamp > request.attach then return end
  if state.run then
    local displaced = base .. 'displaced:' .. state.run
    call('RPUSH', displaced, request.target, state.socket)
    call('PEXPIRE', displaced, cfg.lease * 10)
  end
  state.socket = request.socket
  state.stamp = is_new and math.max(now, state.stamp + 1) or request.attach
  call('HSET', state_key(request.target),
    'run', cfg.run,
    'socket', state.socket,
    'stamp', state.stamp)
  if is_new then count_socket(request.target) end
end

local function payload_bytes(entry)
  local fields = entry[2]
  return #(fields[1] == 'payload' and fields[2] or by_name(fields).payload or '')
end

-- Claims entries from position `from` of the list, in steps sized to keep within the room.
local function claim(target, from, room)
  local list = list_key(target)
  local entries = {}
  local bytes_left = room.bytes
  local step = 4
  while #entries < room.messages and bytes_left > 0 and reply_room > 0 do
    local last = from + math.min(#entries + step, room.messages) - 1
    local ids = call('LRANGE', list, from + #entries, last)
    local count = #ids
    if count == 0 then break end
    -- The inbox's reader may not have got this far.
    append(ids, 'FORCE')
    local claimed = call_on_group('XCLAIM', inbox, cfg.group, cfg.instance, 0, unpack(ids))
    local next_claimed = 1
    local largest = 1
    for i = 1, count do
      local entry = claimed[next_claimed]
      if entry and entry[1] == ids[i] then
        next_claimed = next_claimed + 1
        local _, expires = address_of(entry)
        if expires and expires <= ttl_clock() then
          set_aside(target, entry, 'expired')
        else
          local size = payload_bytes(entry)
          entries[#entries + 1] = entry
          bytes_left = bytes_left - size
          reply_room = reply_room - size
          largest = math.max(largest, size)
        end
      else
        note_deleted(ids[i])
        call('LREM', list, 1, ids[i])
      end
    end
    step = math.max(1, math.min(MOST_CLAIMED_AT_ONCE, math.floor(bytes_left / largest)))
  end
  return entries
end

local function seal(target)
  call('DEL', state_key(target))
  call('ZREM', targets_key, target)
  -- So that a publisher who finishes the move chooses the same home.
  call('SET', base .. 'moved:' .. target, cfg.instance, 'PX', cfg.lease)
end

local function serve(request)
  local target = request.target
  local list = list_key(target)
  local state = state_of(target)
  if state.epoch ~= request.epoch then return 'sealed' end
  if request.attach then attach(request, state) end
  if state.socket ~= request.socket then return 'not_yours' end
  if request.detach then call('HDEL', state_key(target), 'run', 'socket') end

  local from = 0
  local entries = {}
  if request.claim then
    if request.after then
      local position = call('LPOS', list, request.after)
      if not position then return 'cursor_gone' end
      from = position + 1
    end
    entries = claim(target, from, request.claim)
  end

  local length = (request.claim or request.leave) and call('LLEN', list)
  if request.leave and length == 0 then
    seal(target)
    return 'sealed'
  end
  local has_more = request.claim ~= nil and length > from + #entries
  local served = record({ stamp = state.stamp, has_more = has_more, entries = entries })
  return record({ served = served })
end

local had_lapsed = not call('SET', base .. 'visit:' .. cfg.run, '', 'PX', cfg.lease, 'GET')
local acked = take_acks()
local replies = {}
for i, request in ipairs(args.requests) do
  replies[i] = serve(request)
end

local displaced = {}
local flat = call('LPOP', base .. 'displaced:' .. cfg.run, 2000) or {}
for i = 1, #flat, 2 do
  append(displaced, record({ target = flat[i], socket = flat[i + 1] }))
end

return record({
  had_lapsed = had_lapsed,
  replies = replies,
  displaced = displaced,
  acked = acked,
  dead_lettered = tally.dead_lettered,
  deleted = tally.deleted,
})
