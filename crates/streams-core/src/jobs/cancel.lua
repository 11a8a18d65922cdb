-- Cancels a job for its submitter. ARGV: job id, session id or ''. Returns its state.
local job = load_job(ARGV[2])
if not job or job.session ~= ARGV[3] then return false end
if job.state ~= 'queued' and job.state ~= 'running' then return job.state end
finish(job, 'cancelled', '')
return 'cancelled'
