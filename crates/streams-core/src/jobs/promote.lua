-- Moves delayed jobs that are due into their queues. Returns the milliseconds until the next is.
local MOST_JOBS = 1000

return writing(function()
  local due = call('ZRANGEBYSCORE', delayed, '-inf', now, 'LIMIT', 0, MOST_JOBS)
  read_packs(due)
  for _, id in ipairs(due) do
    local job = load_brief(id)
    if job and job.state == 'queued' then enqueue(id, job, now) end
    defer_call('ZREM', delayed, id)
  end
  dispatch()
  local next_due = first_score(delayed)
  return next_due and math.max(0, next_due - now)
end)
