-- Replaces each route that is missing or has the expected epoch. ARGV: target, epoch, new route or '', ….
-- Returns the routes in force.
local routes, winners = base .. 'routes', {}
for i = 2, #ARGV, 3 do
  local route = call('HGET', routes, ARGV[i])
  if not route or cjson.decode(route).epoch == ARGV[i + 1] then
    route = ARGV[i + 2]
    if route == '' then
      call('HDEL', routes, ARGV[i])
    else
      call('HSET', routes, ARGV[i], route)
      -- An inbox that can hold entries is registered, even if its instance dies before its next heartbeat.
      local home = cjson.decode(route).home
      if call('HSETNX', base .. 'instances', home, '') == 1 then call('ZADD', base .. 'heartbeats', now, home) end
    end
  end
  winners[#winners + 1] = route
end
return winners
