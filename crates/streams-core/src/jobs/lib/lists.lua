-- The sorted sets of jobs. A pack is one member of them, under the id of its first job.

-- By the key of a list of unfinished jobs, how many followers the packs in it have.
local followers = base .. 'followers'

local function count_jobs_in(list)
  return call('ZCARD', list) + (tonumber(call('HGET', followers, list)) or 0)
end

local function lists_of(pack)
  if pack.results then return { key('ended', 'done') } end
  if pack.node then return { deadlines } end
  return { key('queue', pack.capability), queued }
end

-- Changes the count of followers in the lists that an unfinished pack is in.
local function add_followers(pack, count)
  if count == 0 then return end
  for _, list in ipairs(lists_of(pack)) do
    if call('HINCRBY', followers, list, count) == 0 then call('HDEL', followers, list) end
  end
end

-- The jobs that a member stands for, once `read_packs` has been given it.
local function jobs_of_member(id)
  return packed[id] and packed[id].ids or { id }
end

-- The ids of the jobs from the member at `rank` on: `least` or a few more, unless the list ends.
local function jobs_from(list, rank, least)
  -- After single jobs, the next members may all be full packs.
  local MOST_MEMBERS_AT_ONCE = 32
  local ids = {}
  local read = 0
  while #ids < least do
    local jobs_per_member = read > 0 and #ids / read or JOBS_IN_LOT
    local step = math.min(math.ceil((least - #ids) / jobs_per_member), MOST_MEMBERS_AT_ONCE)
    local listed = call('ZRANGE', list, rank + read, rank + read + step - 1)
    read_packs(listed)
    for _, member in ipairs(listed) do
      extend(ids, jobs_of_member(member))
    end
    if #listed < step then break end
    read = read + step
  end
  return ids
end
