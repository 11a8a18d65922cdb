-- The jobs of one state that come after a place in its list, and where to go on unless it ends.
local MOST_SEARCHED = 2000

local LISTS = { delayed = delayed, queued = queued, running = deadlines }
local list = LISTS[args.state] or key('ended', args.state)
local stored_state = args.state == 'delayed' and 'queued' or args.state

local function load_wanted(id)
  local job = load_brief(id)
  local is_in_state = job and job.state == stored_state
  return is_in_state and (not args.capability or job.capability == args.capability) and job
end

local count = args.capability and MOST_SEARCHED or args.limit
local jobs = {}
for i, id in ipairs(page_of(list, args.after, count)) do
  local job = load_wanted(id)
  if job then
    -- A result may be large, and an error is not.
    append(jobs, describe_job(job, job.state == 'failed' and outcome_of(job)))
  end
  if #jobs == args.limit or i == count then
    return record({ jobs = jobs, last = record(place_of(list, id)) })
  end
end
return record({ jobs = jobs })
