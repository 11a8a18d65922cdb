-- Splitting a pack, so that some of its jobs can take a step without the others.

-- Lists the rest of a pack right behind what is left of it.
local function list_behind(pack, rest)
  for _, list in ipairs(lists_of(pack)) do
    local is_by_rank = list == key('queue', pack.capability)
    local score = call('ZSCORE', list, pack.ids[1])
    if score then defer_call('ZADD', list, score + (is_by_rank and #pack.ids or 0), rest.ids[1]) end
  end
end

local function split_list(list, count)
  return { unpack(list, 1, count) }, { unpack(list, count + 1) }
end

-- Leaves the first `count` jobs in the pack, and returns a new pack of the rest.
local function split(pack, count)
  local rest = {}
  for name, value in pairs(pack) do
    rest[name] = value
  end
  pack.ids, rest.ids = split_list(pack.ids, count)
  if pack.once then pack.once, rest.once = split_list(pack.once, count) end
  rest.order = pack.order + count
  remember(rest)
  unsaved[pack] = true
  unsaved[rest] = true
  list_behind(pack, rest)

  if pack.results then
    pack.results, rest.results = split_list(pack.results, count)
    rest.report = pack.report + count
    rest.kept_for = time_kept(pack)
  else
    add_followers(pack, -1)
  end
  return rest
end

-- Returns a pack that begins with this packed job, and has `most` jobs at most.
local function cut(id, most)
  local offset = offset_of(id)
  local pack = offset > 0 and split(packed[id], offset) or packed[id]
  if #pack.ids > most then split(pack, most) end
  return pack
end
