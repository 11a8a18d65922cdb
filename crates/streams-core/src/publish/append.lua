-- Appends messages to the inbox and to their targets' lists.
-- ARGV[2]: whether the bounds apply. Then for each target: target, epoch, count, and '' or its messages' Extras as in
-- mod.rs; and for each message: id, payload. Redis's time goes by the number of arguments, here and in XADD.
-- Returns for each message its entry id, 'repeat', 'moved NEXT_HOME' or the bound that refuses it.
local args, size = ARGV, call('XLEN', inbox)
local answers, answered, at, no_extras = {}, 0, 3, {}

-- How many more messages the target may have, and the bound that then refuses.
local function room_for(state, waiting)
  if args[2] ~= '1' then return math.huge end
  local in_inbox, in_list = cfg.maxlen - size, cfg.target_maxlen - waiting
  local room = math.max(0, math.min(in_inbox, in_list, state.present and math.huge or cfg.absent_quota - size))
  return room, in_inbox <= room and 'inbox_full' or in_list <= room and 'target_full' or 'absent_quota'
end

while at <= #args do
  local target, all_extras = args[at], args[at + 3] == '' and no_extras or cjson.decode(args[at + 3])
  local state, list = state_of(target), list_key(target)
  local moved = state.epoch ~= args[at + 1] and 'moved ' .. (call('GET', base .. 'moved:' .. target) or '')
  local room, bound = room_for(state, call('LLEN', list))
  local last, added, count, remembers, next_id = call('LINDEX', list, -1) or '', {}, 0, false, nil
  for i = 1, tonumber(args[at + 2]) do
    at = at + 2
    local id, body, extras = args[at + 2], args[at + 3], all_extras[i] or no_extras
    local seen, plain = extras.once and seen_key(target, extras.once), extras.plain
    local answer = moved or (seen and call('EXISTS', seen) == 1 and 'repeat') or (count >= room and bound)
    if plain and not moved and call('HEXISTS', adopted, plain) == 1 then
      answer = plain
    elseif not answer then
      local expires = extras.ttl and ttl_clock() + extras.ttl
      if plain then
        answer, next_id = plain, nil
        call('HSET', adopted, plain, (expires or '') .. ' ' .. target)
      elseif expires then
        answer, next_id = call('XADD', inbox, '*', 'payload', body, 'id', id, '_to', target, '_expires', expires), nil
      elseif next_id then
        -- Its id is one more than that of the entry ahead, which says the same as a _next_for would.
        answer = call('XADD', inbox, next_id, 'payload', body, 'id', id, '_to', target)
      else
        -- The socket and the entry ahead let the reader hand this one straight over.
        local next_for = (state.present or '') .. ' ' .. last
        answer = call('XADD', inbox, '*', 'payload', body, 'id', id, '_to', target, '_next_for', next_for)
        next_id = string.match(answer, '^%d+%-') .. '*'
      end
      if not plain then size = size + 1 end
      count = count + 1
      last, added[count] = answer, answer
      if seen then remembers = call('SET', seen, '', 'PX', cfg.remember) end
    elseif answer == 'repeat' then
      vouch()
    end
    answered = answered + 1
    answers[answered] = answer
  end
  at = at + 4
  if count > 0 then call('RPUSH', list, unpack(added)) end
  -- The route must outlive these ids, or a repeat would not know where to look.
  if remembers then call('HSET', state_key(target), 'keep_until', now + cfg.remember) end
end
return answers
