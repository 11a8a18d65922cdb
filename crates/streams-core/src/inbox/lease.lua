-- Takes, renews or releases the inbox's lease. ARGV: 'owner', 'taker' or 'release'; whether an outage has just ended.
-- Returns 0 if it is held, -1 if there is nothing to serve, and else until when another process has it.
local role = ARGV[2]
local lease = by_name(call('HGETALL', meta))
local ends = tonumber(lease['until']) or 0
-- Redis is up, whoever gets the lease.
ttl_clock()

if role == 'release' then
  if lease.run == cfg.run then call('HSET', meta, 'until', 0) end
  return 0
end
-- The owner takes its inbox back from a taker at once.
if ends > now and lease.run ~= cfg.run and (role == 'taker' or lease.role == 'owner') then return ends end
if role == 'taker' and call('XLEN', inbox) + call('XLEN', dlq) + call('EXISTS', base .. 'targets') == 0 then
  call('HDEL', meta, 'until', 'renewed')
  return -1
end

ensure_group()
-- While nobody could renew the lease, targets may have had nowhere to connect.
if ARGV[3] == '1' or now - (tonumber(lease.renewed) or now) > cfg.lease / 2 then
  call('HSET', meta, 'grace_until', now + cfg.max_deliveries * cfg.reclaim_idle + cfg.dlq_idle)
end
call('HSET', meta, 'run', cfg.run, 'instance', cfg.instance, 'role', role, 'until', now + cfg.lease, 'renewed', now)
return 0
