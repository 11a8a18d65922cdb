-- While version 0.1 runs, turns some packed jobs into the hashes that it can read. Answers with
-- an `Expansion` in Rust.
local MOST_JOBS = 500
local MOST_BYTES = 4 * 1024 * 1024
-- The most urgent first. A job that moves to another list is expanded on its way.
local LISTS = {
  deadlines, queued, key('ended', 'failed'), key('ended', 'done'), key('ended', 'cancelled'),
  delayed,
}

local stored = call('GET', expanded_to)
if not old_version_runs then
  -- Packed jobs move between the lists again, so the next pass must see all of them.
  if stored and stored ~= '' then call('SET', expanded_to, '') end
  return 'not_needed'
end
if not stored then return 'done' end
local place = stored == '' and { list = 1 } or cjson.decode(stored)

-- Returns about how many bytes that moves.
local function expand_one(id)
  local job = load_brief(id)
  if not job then return 0 end
  -- Version 0.1 may have failed to start it.
  if job.state == 'queued' then capabilities_to_dispatch[job.capability] = true end
  return size_of(job)
end

-- Returns the place to go on from, unless the list has ended.
local function expand_some(list)
  local bytes = 0
  for i, id in ipairs(page_of(list, place.after, MOST_JOBS)) do
    bytes = bytes + expand_one(id)
    if bytes >= MOST_BYTES or i == MOST_JOBS then
      return { list = place.list, after = place_of(list, id) }
    end
  end
end

return writing(function()
  place = expand_some(LISTS[place.list]) or { list = place.list + 1 }
  dispatch()
  if place.list <= #LISTS then
    call('SET', expanded_to, cjson.encode(place))
    return 'under_way'
  end
  call('DEL', expanded_to)
  return 'done'
end)
