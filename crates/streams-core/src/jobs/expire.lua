-- Takes jobs from nodes that have gone or overrun. ARGV[2]: the silence after which a node gets no new jobs.
-- Returns the queue's numbers as JSON.
local silent = call('ZRANGEBYSCORE', nodes, '-inf', clock - ARGV[2], 'WITHSCORES')
-- All are withdrawn first, so that no job goes from one lost node to the next.
for i = 1, #silent, 2 do
  call('HDEL', node_key(silent[i]), 'socket')
  advertise(load_node(silent[i]))
end
for i = 1, #silent, 2 do
  if clock - silent[i + 1] >= cfg.grace then
    for _, id in ipairs(call('SMEMBERS', base .. 'running:' .. silent[i])) do
      fail_attempt(load_job(id), 'node_lost', 'node ' .. silent[i] .. ' went away')
    end
    call('DEL', node_key(silent[i]))
    call('ZREM', nodes, silent[i])
  end
end
for _, id in ipairs(call('ZRANGEBYSCORE', deadlines, '-inf', clock, 'LIMIT', 0, 1000)) do
  local job = load_job(id)
  fail_attempt(job, 'job_timeout', 'node ' .. job.node .. ' took more than ' .. job.timeout .. ' ms')
end
return stats()
