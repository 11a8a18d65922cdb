-- Appends messages to the inbox and to their targets' lists.
-- ARGV[2]: whether the bounds apply. Then for each target: target, epoch, count; and for each of its messages: id,
-- payload, and '' or its Extras as in mod.rs. Redis's time goes by the number of arguments, here and in XADD.
-- Returns for each message its entry id, 'repeat', 'moved NEXT_HOME' or the bound that refuses it.
local bounded, size = ARGV[2] == '1', call('XLEN', inbox)
local answers, at, no_extras = {}, 3, {}

local function refusal(state, waiting)
  if not bounded then return nil end
  if size >= cfg.maxlen then return 'inbox_full' end
  if waiting >= cfg.target_maxlen then return 'target_full' end
  if not state.present and size >= cfg.absent_quota then return 'absent_quota' end
end

while at <= #ARGV do
  local target, count = ARGV[at], tonumber(ARGV[at + 2])
  local state, list = state_of(target), list_key(target)
  local moved = state.epoch ~= ARGV[at + 1] and 'moved ' .. (call('GET', base .. 'moved:' .. target) or '')
  local waiting, last, added, remembers = call('LLEN', list), call('LINDEX', list, -1) or '', {}, false
  local socket = (state.present or '') .. ' '
  at = at + 3
  for _ = 1, count do
    local id, body, extras = ARGV[at], ARGV[at + 1], ARGV[at + 2] == '' and no_extras or cjson.decode(ARGV[at + 2])
    local seen, plain = extras.once and seen_key(target, extras.once), extras.plain
    local answer = moved or (seen and call('EXISTS', seen) == 1 and 'repeat') or refusal(state, waiting + #added)
    if plain and not moved and call('HEXISTS', adopted, plain) == 1 then
      answer = plain
    elseif not answer then
      local expires = extras.ttl and ttl_clock() + extras.ttl
      if plain then
        answer = plain
        call('HSET', adopted, plain, (expires or '') .. ' ' .. target)
      elseif expires then
        answer = call('XADD', inbox, '*', 'payload', body, 'id', id, '_to', target, '_expires', expires)
      else
        -- The socket and the entry ahead let the reader hand this one straight over.
        answer = call('XADD', inbox, '*', 'payload', body, 'id', id, '_to', target, '_next_for', socket .. last)
      end
      if not plain then size = size + 1 end
      last, added[#added + 1] = answer, answer
      if seen then remembers = call('SET', seen, '', 'PX', cfg.remember) end
    end
    if answer == 'repeat' then vouch() end
    answers[#answers + 1] = answer
    at = at + 3
  end
  if #added > 0 then call('RPUSH', list, unpack(added)) end
  -- The route must outlive these ids, or a repeat would not know where to look.
  if remembers then call('HSET', state_key(target), 'keep_until', now + cfg.remember) end
end
return answers
