-- What a node says of an attempt. Returns 'recorded', 'ignored' if the attempt has been superseded, or 'busy'.
local node, id, attempt, mark, kind, body = unpack(ARGV, 2)
local job = load_job(id)
-- The mark makes it safe to send again a report whose answer was lost.
if job and call('HGET', job_key(id), 'mark') == mark then return 'recorded' end
if not job or job.state ~= 'running' or job.node ~= node or job.attempt ~= attempt then return 'ignored' end
if kind == 'progress' and job.session ~= '' and call('XLEN', events) >= 100000 then return 'busy' end
call('HSET', job_key(id), 'mark', mark)
if kind == 'progress' then
  tell(job, 'job_progress', '"progress":' .. body)
elseif kind == 'result' then
  finish(job, 'done', ',"result":' .. body)
else
  fail_attempt(job, 'job_failed', body)
end
return 'recorded'
