-- Removes what nobody needs any more. ARGV[2]: dlq_retention.
-- Returns the targets and epochs of the homes that it sealed, how many dead letters it pruned, and how many entries
-- had been deleted.
local LIMIT = 1000
local targets, sealed = base .. 'targets', {}

for _, target in ipairs(call('ZRANGEBYSCORE', targets, '-inf', now, 'LIMIT', 0, LIMIT)) do
  local state, list = state_of(target), list_key(target)
  local head = not state.present and call('LINDEX', list, 0)
  while head and not call('XRANGE', inbox, head, head)[1] do
    note_deleted(call('LPOP', list))
    head = call('LINDEX', list, 0)
  end
  if state.present or head or now < (tonumber(call('HGET', state_key(target), 'keep_until')) or 0) then
    call('ZADD', targets, now + cfg.remember, target)
  else
    call('DEL', state_key(target))
    call('ZREM', targets, target)
    sealed[#sealed + 1] = target
    sealed[#sealed + 1] = state.epoch or ''
  end
end

local pruned = 0
local old = call('ZRANGEBYSCORE', base .. 'dlq:expiring', '-inf', now - ARGV[2], 'LIMIT', 0, LIMIT)
if #old > 0 then
  pruned = call('XDEL', dlq, unpack(old))
  call('ZREM', base .. 'dlq:expiring', unpack(old))
end

-- Deleting a consumer drops its pending entries, so only one that has none may go.
for _, flat in ipairs(call('XINFO', 'CONSUMERS', inbox, cfg.group)) do
  local consumer = by_name(flat)
  if consumer.pending == 0 and consumer.name ~= cfg.instance and consumer.idle > cfg.lease then
    call('XGROUP', 'DELCONSUMER', inbox, cfg.group, consumer.name)
  end
end
return { sealed, pruned, tally.deleted }
