-- Queues a job. Returns 1 and its id, or 0 and the bound that refuses it.
local id, session, once, replay_of, capability, payload, timeout, attempts, header = unpack(ARGV, 2)
local once_key = once ~= '' and base .. 'once:' .. #session .. ':' .. session .. ':' .. once
local earlier = once_key and call('GET', once_key)
if earlier then return { 1, earlier } end
local old = load_job(id)
if old and (old.state ~= 'failed' or call('HGET', job_key(id), 'replay_of') == replay_of) then return { 1, id } end

-- A job that a node has room for never waits. Submitters choose the capabilities, so their sum needs a bound too.
local is_full = call('ZCARD', base .. 'queue:' .. capability) >= cfg.max_queued
  or call('ZCARD', queued) >= cfg.max_queued * 10
if is_full and call('EXISTS', base .. 'free:' .. capability) == 0 then return { 0, 'queue_full' } end
if session ~= '' then
  if call('SCARD', base .. 'session:' .. session) >= cfg.max_per_session then return { 0, 'too_many_jobs' } end
  call('SADD', base .. 'session:' .. session, id)
end

-- A replay goes on counting attempts, so that a late result of an earlier one is still ignored.
local attempt = old and old.attempt or 0
call('HSET', job_key(id), 'state', 'queued', 'session', session, 'capability', capability, 'payload', payload,
  'header', header, 'timeout', timeout, 'attempt', attempt, 'last_attempt', attempt + attempts, 'outcome', '',
  'replay_of', replay_of, 'order', call('INCR', base .. 'submitted'))
call('PERSIST', job_key(id))
if once_key then
  call('SET', once_key, id)
  call('HSET', job_key(id), 'once', once_key)
end
enqueue(load_job(id))
dispatch({ capability })
return { 1, id }
