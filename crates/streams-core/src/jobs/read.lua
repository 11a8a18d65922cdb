-- A job that came over HTTP, as JSON. ARGV: job id, the last progress number that the caller has.
local job = load_job(ARGV[2])
if not job or job.session ~= '' then return false end
local progress = call('ZRANGEBYSCORE', base .. 'progress:' .. job.id, '(' .. ARGV[3], '+inf')
return string.format('{"job_id":%s,"state":"%s","attempt":%d,"node_id":%s,"progress":[', quote(job.id), job.state,
  job.attempt, job.node and quote(job.node) or 'null')
  .. table.concat(progress, ',') .. ']' .. call('HGET', job_key(job.id), 'outcome') .. '}'
