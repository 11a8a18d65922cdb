-- What callers are shown of the queue, of its lists and of a job.

local function age_of(moment)
  return moment and tostring(math.max(0, now - moment) / 1000)
end

-- The time of the oldest entry in any of these streams.
local function oldest_time(streams)
  local oldest
  for _, stream in ipairs(streams) do
    local head = call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
    if head then oldest = math.min(oldest or now, entry_time(head[1])) end
  end
  return oldest
end

local function first_score(sorted_set)
  return tonumber(call('ZRANGE', sorted_set, 0, 0, 'WITHSCORES')[2])
end

-- Since when a job has waited. One that is due and has not reached its queue waits too.
local function oldest_wait()
  return math.min(first_score(queued) or now, first_score(delayed) or now)
end

local function find_late_schedule()
  local name, due = unpack(call('ZRANGE', schedules, 0, 0, 'WITHSCORES'))
  return name and tonumber(due) < now and record({ name = name, late_seconds = age_of(due) })
end

local function queue_stats(unserved)
  -- Destinations take turns at the head of this list, so a sample meets each in time.
  local parked_streams = {}
  for i, destination in ipairs(call('ZRANGE', parked, 0, 15)) do
    parked_streams[i] = key('parked', destination)
  end
  return record({
    queued = count_jobs_in(queued),
    delayed = call('ZCARD', delayed),
    running = count_jobs_in(deadlines),
    oldest_age_seconds = age_of(oldest_wait()),
    unserved = unserved,
    late_schedule = find_late_schedule(),
    nodes = call('ZCARD', nodes),
    resting_nodes = call('SCARD', resting_nodes),
    unrelayed = call('XLEN', events),
    unrelayed_age_seconds = age_of(oldest_time({ events })),
    parked = call('ZCARD', parked),
    parked_age_seconds = age_of(oldest_time(parked_streams)),
  })
end

-- How many members of a sorted set come no later than this score and member, which may be gone.
-- Any number of members may share a score, so this bisects by rank.
local function count_up_to(sorted_set, score, member)
  local low = 0
  local high = call('ZCARD', sorted_set)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local found = call('ZRANGE', sorted_set, middle, middle, 'WITHSCORES')
    local found_score = tonumber(found[2])
    if found_score < score or (found_score == score and found[1] <= member) then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

-- Where a job is in a list: `Place` in Rust.
local function place_of(list, id)
  local member = jobs_of_member(id)[1]
  return { score = tonumber(call('ZSCORE', list, member)), job_id = id }
end

-- The ids of up to `most` jobs that come after a place in a list, or from its start.
local function page_of(list, after, most)
  -- The place may be inside the pack of the last member up to it.
  local passed = after and count_up_to(list, after.score, after.job_id) or 0
  local ids = jobs_from(list, math.max(0, passed - 1), most + JOBS_IN_LOT)
  local skipped = 0
  if passed > 0 then
    local has_lower_score = place_of(list, ids[1]).score < after.score
    for i, id in ipairs(jobs_of_member(ids[1])) do
      if has_lower_score or id <= after.job_id then skipped = i end
    end
  end
  return { unpack(ids, skipped + 1, math.min(#ids, skipped + most)) }
end

-- `Stored` in Rust.
local function describe_job(job, outcome, progress)
  return record({
    job_id = job.id,
    state = job.state,
    attempt = job.attempt,
    node_id = job.node,
    capability = job.capability ~= '' and job.capability,
    session = job.session,
    options = job.options,
    run_at = job.state == 'queued' and tonumber(call('ZSCORE', delayed, job.id)),
    outcome = outcome,
    progress = progress,
  })
end

