-- Opens a home here for each target, unless one is open. ARGV: target, epoch, …. Returns the epochs in force.
ensure_group()
local epochs = {}
for i = 2, #ARGV, 2 do
  local key = state_key(ARGV[i])
  call('HSETNX', key, 'epoch', ARGV[i + 1])
  call('HSET', key, 'keep_until', now + cfg.remember)
  call('ZADD', base .. 'targets', now + cfg.remember, ARGV[i])
  epochs[#epochs + 1] = call('HGET', key, 'epoch')
end
return epochs
