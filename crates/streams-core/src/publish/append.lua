-- Appends messages to the inbox and to their targets' lists.
-- ARGV[2]: whether the bounds apply. Then for each target: target, epoch, count; and for each of its messages: id,
-- what marks a repeat or '', ttl or 0, whether it is a plain entry of this inbox, the payload or that entry's id.
-- Returns for each message its entry id, 'repeat', 'moved NEXT_HOME' or the bound that refuses it.
local bounded, size = ARGV[2] == '1', call('XLEN', inbox)
local answers, at = {}, 3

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
  at = at + 3
  for _ = 1, count do
    local id, once, ttl, is_plain, body = ARGV[at], ARGV[at + 1], ARGV[at + 2], ARGV[at + 3] == '1', ARGV[at + 4]
    local seen = once ~= '' and seen_key(target, once)
    local answer = moved or (seen and call('EXISTS', seen) == 1 and 'repeat') or refusal(state, waiting + #added)
    if is_plain and not moved and call('HEXISTS', adopted, body) == 1 then
      answer = body
    elseif not answer then
      local expires = ttl == '0' and '' or ttl_clock() + ttl
      if is_plain then
        answer = body
        call('HSET', adopted, body, expires .. ' ' .. target)
      else
        -- `_after` and `_socket` let the reader hand an entry straight to its socket.
        answer = call('XADD', inbox, '*', 'payload', body, 'id', id, '_to', target, '_after', last,
          '_socket', state.present or '', '_expires', expires)
        size = size + 1
      end
      last, added[#added + 1] = answer, answer
      if seen then remembers = call('SET', seen, '', 'PX', cfg.remember) end
    end
    if answer == 'repeat' then vouch() end
    answers[#answers + 1] = answer
    at = at + 5
  end
  if #added > 0 then call('RPUSH', list, unpack(added)) end
  -- The route must outlive these ids, or a repeat would not know where to look.
  if remembers then call('HSET', state_key(target), 'keep_until', now + cfg.remember) end
end
return answers
