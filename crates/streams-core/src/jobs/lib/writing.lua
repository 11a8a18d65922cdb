-- What an ACL that was written for version 0.1 may lack, as the rules that would allow it. Redis
-- would refuse such a command in the middle of a script, and keep the writes before it.
local function missing_acl_rules()
  local samples = {
    { 'hstrlen', base, '' },
    { 'mget', base },
    { 'mset', base, '' },
    { 'pttl', base },
    { 'rename', base, base },
    { 'sismember', base, '' },
    { 'srandmember', base },
    { 'zrevrange', base, '0', '0' },
    { 'zscore', base, '' },
  }
  local rules = {}
  for _, sample in ipairs(samples) do
    if not redis.acl_check_cmd(unpack(sample)) then append(rules, '+' .. sample[1]) end
  end
  return table.concat(rules, ' ')
end

-- Runs the body of a script that writes. What it has put off is written even if it fails, because
-- its other writes stay.
local function writing(body)
  local missing = missing_acl_rules()
  if missing ~= '' then
    return redis.error_reply('NOPERM for jobs, the ACL of this Redis user needs ' .. missing)
  end

  expands_every_job = old_version_runs
  local has_succeeded, reply = pcall(body)
  write_packs()
  for session in pairs(bundles) do
    send_bundle(session)
  end
  for name in pairs(deferred) do
    send_deferred(name)
  end
  if not has_succeeded then error(reply, 0) end
  return reply
end

