-- Queues jobs, or recognises repeats. Answers each with 'new', with 'repeat JOB_ID' or with the
-- bound that refuses it.
--
-- `args.runs` has the `terms` of each `count` jobs in a row, which are of one lot unless the
-- caller chose their ids. From ARGV[3] on come each job's id, its `id` as the submitter knows it or
-- '', and its request.
local FIELDS_IN_TAIL = 3
local tail = ARGV

-- Results are never dropped, so a session that takes none must not cause more.
local function is_backed_up(session)
  return call('XLEN', key('parked', 'session:' .. session)) >= cfg.max_parked
end

-- How many more jobs may wait: in each queue, in all of them, and among the delayed.
local room_in_queue = {}
local room_in_all
local room_in_delayed

local function count_room(capability)
  room_in_queue[capability] = cfg.max_queued - count_jobs_in(key('queue', capability))
  -- Submitters choose the capabilities, so their sum needs a bound too.
  room_in_all = cfg.max_queued * 10 - count_jobs_in(queued)
end

local function is_at_bound(capability)
  return room_in_queue[capability] <= 0 or room_in_all <= 0
end

local function use_room(capability, count)
  room_in_queue[capability] = room_in_queue[capability] - count
  room_in_all = room_in_all - count
end

-- A job that a node has room for never waits, so it is never refused.
local function take_room_in_queue(capability)
  if not room_in_queue[capability] then count_room(capability) end
  if is_at_bound(capability) then
    dispatch()
    count_room(capability)
    if is_at_bound(capability) and call('EXISTS', key('free', capability)) == 0 then
      return false
    end
  end
  use_room(capability, 1)
  return true
end

-- Counts a job against the bounds, or returns the one that refuses it.
local function take_room(terms, due)
  if due > now then
    room_in_delayed = (room_in_delayed or cfg.max_delayed - call('ZCARD', delayed)) - 1
    if room_in_delayed < 0 then return 'delayed_full' end
  elseif not take_room_in_queue(terms.capability) then
    return 'queue_full'
  end
  if terms.submitter == '' then return nil end
  if is_backed_up(terms.submitter) then return 'target_full' end
  local unfinished = call('SCARD', key('session', terms.submitter))
  if unfinished >= cfg.max_per_session then return 'too_many_jobs' end
end

local function answer_repeat(earlier, terms)
  -- A session that asks again has lost the result, or never had it.
  if terms.submitter ~= '' and not is_unfinished(earlier) then
    if is_backed_up(terms.submitter) then return 'target_full' end
    local resends = call('HINCRBY', hash_of(earlier), 'resends', 1)
    local frame = result_frame(earlier, outcome_of(earlier))
    send_to_session(earlier.session, message_id(earlier) .. '/' .. resends, frame)
  end
  write_barrier()
  return 'repeat ' .. earlier.id
end

local function is_replayed_by(dead, terms)
  return terms.replay_of
    and dead.state == 'failed'
    and call('HGET', hash_of(dead), 'replay_of') ~= terms.replay_of
end

-- Takes a dead job out of the way of its replay. Returns the fields that the replay keeps: it goes
-- on counting attempts, so that a late result of an earlier one is still ignored.
local function revive(dead, terms)
  load_history(dead)
  local resends = call('HGET', dead.key, 'resends')
  call('DEL', dead.key)
  call('PERSIST', key('progress', dead.id))
  call('ZREM', key('ended', 'failed'), dead.id)
  local kept = { last_attempt = dead.attempt + terms.max_attempts, resends = resends }
  for _, name in ipairs({ 'attempt', 'seq', 'node', 'mark', 'once', 'was_lost', 'company' }) do
    kept[name] = dead[name] or nil
  end
  return kept
end

-- Whether an earlier script has stored a job with any of these ids, which is rare. With ids that
-- were made for this call it was the same call, now sent again, and each run's first job tells.
local function is_any_stored()
  local keys = {}
  local before = 0
  for _, run in ipairs(args.runs) do
    for number = before + 1, before + (run.terms.has_chosen_id and run.count or 1) do
      local id = tail[number * FIELDS_IN_TAIL]
      -- A follower has no key.
      if run.terms.has_chosen_id and place_in_lot(id) > 0 then return true end
      append(keys, job_prefix .. id)
    end
    before = before + run.count
  end
  for first, last in chunks(keys) do
    if call('EXISTS', unpack(keys, first, last)) > 0 then return true end
  end
  return false
end

local may_be_stored = is_any_stored()

local function due_time(terms)
  return terms.run_at or now + terms.delay_ms
end

-- The job's texts begin `at` this place in the tail.
local function submit(terms, order, at)
  local id, once = tail[at], tail[at + 1]
  local submitter = terms.submitter
  local once_key = once ~= '' and once_key_of(submitter, once)
  local earlier_id = once_key and call('GET', once_key)
  local earlier = earlier_id and load_brief(earlier_id)
  if earlier then return answer_repeat(earlier, terms) end

  local old = (may_be_stored or packed[id] ~= nil) and load_brief(id)
  if old and not is_replayed_by(old, terms) then
    write_barrier()
    return 'repeat ' .. id
  end

  local bound = take_room(terms, due_time(terms))
  if bound then return bound end
  if submitter ~= '' then call('SADD', key('session', submitter), id) end

  local kept = old and revive(old, terms)
  submit_packed(terms, tail, at, 1, once_key and { once_key }, order, due_time(terms))
  if old_version_runs then expand(id) end
  if terms.replay_of then update_job({ id = id }, { replay_of = terms.replay_of }) end
  if kept then update_job({ id = id }, kept) end
  return 'new'
end

-- The keys that will recognise repeats of a run's jobs, unless one of them is a repeat itself.
local function new_once_keys(run, at)
  local keys, is_listed = {}, {}
  for i = 1, run.count do
    local once = tail[at + (i - 1) * FIELDS_IN_TAIL + 1]
    if is_listed[once] then return nil end
    is_listed[once] = true
    keys[i] = once_key_of(run.terms.submitter, once)
  end
  return call('EXISTS', unpack(keys)) == 0 and keys
end

-- Stores a whole run as one pack if none of its jobs needs a look of its own. Returns whether it
-- did.
local function submit_together(run, order, at)
  local terms = run.terms
  local is_plain = not (terms.has_chosen_id or may_be_stored or old_version_runs)
  if not is_plain or terms.submitter ~= '' or due_time(terms) > now then return false end
  local once_keys = terms.may_repeat and new_once_keys(run, at)
  if terms.may_repeat and not once_keys then return false end
  if not room_in_queue[terms.capability] then count_room(terms.capability) end
  if run.count > math.min(room_in_queue[terms.capability], room_in_all) then return false end
  use_room(terms.capability, run.count)
  submit_packed(terms, tail, at, run.count, once_keys, order, now)
  return true
end

-- Adds the run's answers to `answers`. `submitted` jobs came before this script's.
local function submit_run(run, answers, submitted)
  local first = #answers + 1
  -- The answer for all of the run's remaining jobs, once that is known.
  local for_the_rest = submit_together(run, submitted + first, first * FIELDS_IN_TAIL) and 'new'
  for number = first, first + run.count - 1 do
    local answer = for_the_rest or submit(run.terms, submitted + number, number * FIELDS_IN_TAIL)
    answers[number] = answer
    -- So that a run of which any job is stored has its first one stored.
    if answer == 'queue_full' and not run.terms.may_repeat then for_the_rest = answer end
  end
end

local function submit_all()
  local submitted = tonumber(call('GET', base .. 'submitted')) or 0
  call('SET', base .. 'submitted', submitted + (#tail - 2) / FIELDS_IN_TAIL)
  local answers = {}
  for _, run in ipairs(args.runs) do
    submit_run(run, answers, submitted)
  end
  dispatch()
  return answers
end

-- A schedule's job is queued in the script that moves the schedule on, so each time has one job
-- however many instances try. The others get no answer.
local function fire(firing)
  local schedule = key('schedule', firing.name)
  local due = tonumber(call('ZSCORE', schedules, firing.name))
  local is_current = due == firing.due and call('HGET', schedule, 'definition') == firing.definition
  if not is_current then return {} end
  local answers = submit_all()
  if answers[1] == 'new' then
    call('HSET', schedule, 'last_run_at', firing.due, 'last_job_id', tail[3])
    if firing.next then
      call('ZADD', schedules, firing.next, firing.name)
    else
      call('ZREM', schedules, firing.name)
    end
  end
  return answers
end

return writing(function()
  return args.firing and fire(args.firing) or submit_all()
end)
