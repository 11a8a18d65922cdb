-- Begins every script. KEYS[1] is what all keys of the slot start with, and ARGV[1] holds the caller's settings.
local base = KEYS[1]
local cfg = cjson.decode(ARGV[1])
local call = redis.call
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- The reply to HGETALL, or an entry's fields, as a table.
local function by_name(flat)
  local named = {}
  for i = 1, #flat, 2 do named[flat[i]] = flat[i + 1] end
  return named
end

-- WAIT covers only what its own connection wrote. A script that answers for an earlier write therefore makes one of
-- its own, which a replica can confirm only once it has the earlier one.
local function vouch() call('SET', base .. 'vouched', '', 'PX', 1000) end

