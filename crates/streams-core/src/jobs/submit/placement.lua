-- Runs in the main shard of a Cluster. Says whether jobs may go to other shards, and which of these
-- jobs repeat one that is here.

local is_known = {}
for i, job in ipairs(args.jobs) do
  local keys = call('EXISTS', key('job', job.job_id), once_key_of(job.submitter, job.once))
  is_known[i] = keys > 0 or (place_in_lot(job.job_id) > 0 and pack_of(job.job_id) ~= false)
end
return record({ may_spread = not old_version_runs, is_known = is_known })
