-- What the scripts of an inbox's slot share.
local inbox, dlq, meta = base .. 'inbox', base .. 'dlq', base .. 'lease'
-- Entries that came by a plain XADD and have joined a list: id -> "EXPIRES TARGET".
local adopted = base .. 'adopted'
-- Entries that are in no list, and wait for room in the DLQ: id -> reason.
local due = base .. 'due'
local tally = { buried = 0, deleted = 0 }

local function state_key(target) return base .. 'target:' .. target end
local function list_key(target) return base .. 'list:' .. target end
local function seen_key(target, once) return base .. 'seen:' .. #target .. ':' .. target .. ':' .. once end

local function ensure_group()
  if call('EXISTS', inbox) == 1 then
    for _, group in ipairs(call('XINFO', 'GROUPS', inbox)) do
      if group[2] == cfg.group then return false end
    end
  end
  call('XGROUP', 'CREATE', inbox, cfg.group, '0', 'MKSTREAM')
  return true
end

local alive = {}
-- The target's state here. `present` is its socket, while the process that holds it renews its visit.
local function state_of(target)
  local found = call('HMGET', state_key(target), 'epoch', 'run', 'socket', 'stamp')
  local state = { epoch = found[1], run = found[2], socket = found[3], stamp = tonumber(found[4]) or 0 }
  if state.run then
    if alive[state.run] == nil then alive[state.run] = call('EXISTS', base .. 'visit:' .. state.run) == 1 end
    state.present = alive[state.run] and state.socket
  end
  return state
end

-- An entry's target, and when it expires by `ttl_clock`. A plain entry has no target until it is adopted.
local function address_of(id, fields)
  if fields[5] == '_to' then return fields[6], fields[7] == '_expires' and tonumber(fields[8]) or nil end
  local expires, target = string.match(call('HGET', adopted, id) or '', '^(%d*) (.*)$')
  return target, tonumber(expires)
end

local downtime
-- The time by which entries expire. Whoever serves the inbox reads it at least every second, so a longer silence is
-- an outage, and is left out. Whichever script comes first after one sees that for itself.
local function ttl_clock()
  if not downtime then
    local was = call('HMGET', meta, 'downtime', 'clock_read')
    local silence = now - (tonumber(was[2]) or now)
    downtime = (tonumber(was[1]) or 0) + (silence > 1500 and silence or 0)
    call('HSET', meta, 'downtime', downtime, 'clock_read', now)
  end
  return now - downtime
end

local function in_grace() return now < (tonumber(call('HGET', meta, 'grace_until')) or 0) end
local function dlq_has_room() return call('XLEN', dlq) < cfg.dlq_maxlen end

local function remove(ids)
  call('XACK', inbox, cfg.group, unpack(ids))
  if call('EXISTS', adopted) == 1 then call('HDEL', adopted, unpack(ids)) end
  return call('XDEL', inbox, unpack(ids))
end

-- Counts an entry that something else deleted. Both its list and the pending entries notice; the first counts.
local function note_deleted(id)
  if call('SET', base .. 'deleted:' .. id, 1, 'NX', 'EX', 3600) then tally.deleted = tally.deleted + 1 end
  remove({ id })
end

-- The error of a dead letter that comes with none of its own.
local function explain(reason)
  if reason == 'expired' then return 'its ttl_ms passed before it was acked' end
  if reason == 'target_absent' then return 'its target did not connect in time' end
  return 'more than ' .. cfg.max_deliveries .. ' sockets took it, and none acked it'
end

-- Moves an entry to the DLQ, which must have room.
local function bury(id, fields, reason, detail)
  local named, target = by_name(fields), address_of(id, fields)
  local pending = call('XPENDING', inbox, cfg.group, id, id, 1)[1]
  local letter = call('XADD', dlq, '*', 'payload', named.payload or cjson.encode(fields), 'src_stream', inbox,
    'src_id', id, 'deliveries', pending and pending[4] or 0, 'moved_at_ms', now, 'reason', reason,
    'id', named._to and named.id or '', 'error', detail ~= '' and detail or explain(reason))
  if reason == 'expired' or (reason == 'target_absent' and string.sub(target, 1, 8) == 'session:') then
    call('ZADD', base .. 'dlq:expiring', now, letter)
  end
  if target then call('LREM', list_key(target), 1, id) end
  call('HDEL', due, id)
  remove({ id })
  tally.buried = tally.buried + 1
end

-- Takes an entry out of a connected target's way, whether or not the DLQ has room.
local function set_aside(target, id, fields, reason)
  if dlq_has_room() then return bury(id, fields, reason) end
  call('LREM', list_key(target), 1, id)
  call('HSET', due, id, reason)
end

