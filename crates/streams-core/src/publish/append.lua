-- Appends messages to the inbox and to their targets' lists. From ARGV[3] on come the id and the
-- payload of each. Redis's time goes by the number of arguments, here and in XADD.
-- Answers each with its entry id, 'repeat', 'moved NEXT_HOME' or the bound that refuses it.
local tail = ARGV
local inbox_length = call('XLEN', inbox)
local answers = {}
local answered = 0

-- How many more messages the target may have, and the bound that then refuses.
local function room_for(state, waiting)
  if not args.is_bounded then return math.huge end
  local in_inbox = cfg.maxlen - inbox_length
  local in_list = cfg.target_maxlen - waiting
  local in_quota = state.present and math.huge or cfg.absent_quota - inbox_length
  local room = math.max(0, math.min(in_inbox, in_list, in_quota))
  if in_inbox <= room then return room, 'inbox_full' end
  if in_list <= room then return room, 'target_full' end
  return room, 'absent_quota'
end

local function answer_all(count, answer)
  for _ = 1, count do
    answered = answered + 1
    answers[answered] = answer
  end
end

local function append_batch(batch)
  local target = batch.target
  local state = state_of(target)
  if state.epoch ~= batch.epoch then
    return answer_all(batch.count, 'moved ' .. (call('GET', base .. 'moved:' .. target) or ''))
  end

  local list = list_key(target)
  local waiting = call('LLEN', list)
  local room, bound = room_for(state, waiting)
  local ahead = waiting > 0 and call('LINDEX', list, -1) or ''
  local added = {}
  local count = 0
  local has_remembered = false
  -- An id pattern that makes the next entry's id one more than that of the entry ahead.
  local consecutive_id

  local function add(run, id, payload)
    local expires = run.ttl and ttl_clock() + run.ttl
    if run.adopt then
      call('HSET', adopted, run.adopt, (expires or '') .. ' ' .. target)
      consecutive_id = nil
      return run.adopt
    end
    inbox_length = inbox_length + 1
    if expires then
      consecutive_id = nil
      return call('XADD', inbox, '*',
        'payload', payload, 'id', id, '_to', target, '_expires', expires)
    elseif consecutive_id then
      -- Its id says the same as a _next_for would.
      return call('XADD', inbox, consecutive_id, 'payload', payload, 'id', id, '_to', target)
    end
    -- The socket and the entry ahead let the reader hand this one straight over.
    local next_for = (state.present or '') .. ' ' .. ahead
    local entry_id = call('XADD', inbox, '*',
      'payload', payload, 'id', id, '_to', target, '_next_for', next_for)
    consecutive_id = string.match(entry_id, '^%d+%-') .. '*'
    return entry_id
  end

  for _, run in ipairs(batch.runs) do
    local seen = run.once and seen_key(target, run.once)
    local repeats = seen and count_seen(seen) or 0
    local last_added
    for place = run.first_place, run.first_place + run.count - 1 do
      answered = answered + 1
      local answer
      if run.adopt and call('HEXISTS', adopted, run.adopt) == 1 then
        answer = run.adopt
      elseif place <= repeats then
        write_barrier()
        answer = 'repeat'
      elseif count >= room then
        answer = bound
      else
        answer = add(run, tail[answered * 2 + 1], tail[answered * 2 + 2])
        count = count + 1
        added[count] = answer
        ahead = answer
        last_added = place
      end
      answers[answered] = answer
    end
    if seen and last_added then
      call('SET', seen, last_added, 'PX', cfg.remember)
      has_remembered = true
    end
  end

  for first, last in chunks(added) do
    call('RPUSH', list, unpack(added, first, last))
  end
  -- The route must outlive these ids, or a repeat would not know where to look.
  if has_remembered then call('HSET', state_key(target), 'keep_until', now + cfg.remember) end
end

for _, batch in ipairs(args.batches) do
  append_batch(batch)
end
return answers
