-- How attempts and jobs end.

local PROGRESS_KEPT = 1000
-- A backoff stops doubling here.
local LONGEST_BACKOFF = 3600 * 1000

-- Takes the job from its queue or its node.
local function withdraw(job)
  expand(job.id)
  if job.state ~= 'running' then
    dequeue(job.id, job.capability)
    return defer_call('ZREM', delayed, job.id)
  end
  defer_call('ZREM', deadlines, job.id)
  local node = load_node(job.node)
  if not node then return call('SREM', key('running', job.node), job.id) end
  defer_call('SREM', node.running_key, job.id)
  free_slots(node, 1)
  if not (job.is_reported and node.asking) then notify(node, { job.id }) end
end

local function add_progress(job, json, socket, report)
  job.seq = job.seq + 1
  if not progress_packed(job, socket, report) then
    call('HSET', hash_of(job), 'seq', job.seq, 'mark', job.mark)
  end
  local frame = progress_frame(job, json)
  stream(job, frame)
  call('ZADD', key('progress', job.id), job.seq, frame)
  if job.seq > PROGRESS_KEPT then
    call('ZREMRANGEBYRANK', key('progress', job.id), 0, -PROGRESS_KEPT - 1)
  end
end

-- `outcome` is what the state adds to a frame: JSON members, each after a comma.
local function finish(job, state, outcome)
  count_outcomes(job.capability, state, job.state == 'running' and job.started_at, 1)
  withdraw(job)
  job.state = state
  job.seq = job.seq + 1
  call_now('HSET', hash_of(job),
    'state', state,
    'outcome', outcome,
    'seq', job.seq,
    'mark', job.mark or '',
    'payload', '')
  call_now('PEXPIRE', job.key, cfg.result_ttl)
  announce_end(job, outcome)
  defer_call('ZADD', key('ended', state), now, job.id)
  if job.seq > 1 then call('PEXPIRE', key('progress', job.id), cfg.result_ttl) end
  if job.once then call('PEXPIRE', job.once, cfg.result_ttl) end
end

local function succeed(job, json)
  local node = load_node(job.node)
  if node then note_success(node, job.capability, job.started_at) end
  finish(job, 'done', RESULT_MEMBER .. json)
end

local function retry(job, pause)
  if job.sent_to ~= '' then count_outcomes(job.capability, 'retried', job.started_at, 1) end
  withdraw(job)
  update_job(job, { state = 'queued', sent_to = false, mark = job.mark })
  enqueue(job.id, job, now + pause)
end

-- It was not the job's fault, so there is no backoff either.
local function retry_uncharged(job)
  job.last_attempt = call('HINCRBY', hash_of(job), 'last_attempt', 1)
  retry(job, 0)
end

-- The jitter only adds, so that a retry never comes sooner than was asked.
local function retry_after_backoff(job)
  local first = options_of(job).backoff_ms or cfg.backoff
  local doubled = first * 2 ^ (call('HINCRBY', hash_of(job), 'backoffs', 1) - 1)
  local pause = math.min(doubled, math.max(first, LONGEST_BACKOFF))
  retry(job, math.floor(pause * (1 + math.random() / 4)))
end

-- Ends the job as a dead letter.
local function give_up(job, reason, detail)
  expand(job.id)
  call('XADD', events, '*',
    'dlq', cfg.instance,
    'id', job.id,
    'reason', reason,
    'error', detail,
    'deliveries', job.attempt,
    'payload', request_in_hash(job.id) or '{"type":"job","payload":null}')
  finish(job, 'failed', ',"reason":"' .. reason .. '","error":' .. quote(detail))
end

local function fail_attempt(job, reason, detail)
  local was_never_sent = job.sent_to == '' and reason ~= 'job_failed'
  if was_never_sent then return retry_uncharged(job) end
  local node = load_node(job.node)
  local blame = node and assign_blame(node, job, reason, detail) or 'job'
  if blame == 'node' then return retry_uncharged(job) end
  if job.attempt < job.last_attempt then return retry_after_backoff(job) end
  -- No job dies on the word of a node that may be broken, while another node can be asked.
  if blame == 'unknown' and has_untried_node(job) then return retry_uncharged(job) end
  give_up(job, reason, detail)
end

local function time_out(job)
  local detail = 'node ' .. job.node .. ' took more than ' .. job.timeout .. ' ms'
  fail_attempt(job, 'job_timeout', detail)
end

-- Ends the attempts of a node that has restarted or gone away.
--
-- Any of its jobs may have crashed it, so one is charged only if it was alone. The others become
-- suspects, which run in ever smaller company until the culprit is alone. A machine that goes away
-- once is likelier to have its own reasons, so that makes no suspects.
local function lose_jobs(node, has_restarted)
  local lost = {}
  for _, id in ipairs(call('SMEMBERS', node.running_key)) do
    local job = load_job(id)
    if not runs_on(job, node.id) then
      node.running = node.running - call('SREM', node.running_key, id)
    elseif job.sent_to == '' then
      retry_uncharged(job)
    else
      append(lost, job)
    end
  end
  -- A shard cannot keep the jobs of other shards away, so they excuse a job only until it is a
  -- suspect.
  local was_alone = #lost == 1 and ((node.elsewhere or 0) == 0 or lost[1].company == 1)
  if was_alone then
    local how = has_restarted and ' restarted' or ' went away'
    return fail_attempt(lost[1], 'node_lost', 'node ' .. node.id .. how)
  end
  local company = math.ceil(#lost / 4)
  for _, job in ipairs(lost) do
    local is_suspect = has_restarted or job.was_lost ~= nil
    if is_suspect then update_job(job, { company = math.min(job.company or company, company) }) end
    update_job(job, { was_lost = 1 })
    retry_uncharged(job)
  end
end

