-- The inbox's InboxStats, as JSON.
local lease = call('HMGET', meta, 'instance', 'until')
local oldest = call('XRANGE', inbox, '-', '+', 'COUNT', 1)[1]
-- The group is missing between a flush and the next renewal of the lease.
local pending = redis.pcall('XPENDING', inbox, cfg.group)
return cjson.encode({
  length = call('XLEN', inbox),
  pending = pending[1],
  oldest_age_seconds = oldest and math.max(0, now - string.match(oldest[1], '^%d+')) / 1000,
  dead_letters = call('XLEN', dlq),
  dlq_full = not dlq_has_room(),
  served_by = (tonumber(lease[2]) or 0) > now and lease[1] or nil,
})
