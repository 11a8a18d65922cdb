-- Looks at one page of the entries that have been idle for reclaim_min_idle_ms. ARGV[2]: where the page begins.
-- Returns the next page's start or '', the ids and reasons of entries due for the DLQ, the connected targets that have
-- idle entries, the plain entries, and how many entries had been deleted.
local PAGE = 200
local rows = call('XPENDING', inbox, cfg.group, 'IDLE', cfg.reclaim_idle, ARGV[2], '+', PAGE)
local has_room, patient, clock = dlq_has_room(), in_grace(), ttl_clock()
local burials, present, plain, is_present = {}, {}, {}, {}

local function report(id, reason)
  burials[#burials + 1] = id
  burials[#burials + 1] = reason
end

local function inspect(id, consumer, exhausted)
  local entry = call('XRANGE', inbox, id, id)[1]
  if not entry then return note_deleted(id) end
  local reason = call('HGET', due, id)
  if reason and has_room then return report(id, reason) end
  local target, expires = address_of(id, entry[2])
  if target and is_present[target] == nil then
    is_present[target] = state_of(target).present or false
    if is_present[target] then present[#present + 1] = target end
  end
  if reason or not target or is_present[target] then
    -- It is being worked on or is waiting its turn, which is no delivery.
    call('XCLAIM', inbox, cfg.group, consumer, 0, id, 'JUSTID')
    if not target then plain[#plain + 1] = entry end
  elseif expires and expires <= clock and has_room then
    report(id, 'expired')
  elseif exhausted then
    report(id, 'target_absent')
  else
    call('XAUTOCLAIM', inbox, cfg.group, cfg.instance, cfg.reclaim_idle, id, 'COUNT', 1)
  end
end

for _, row in ipairs(rows) do
  local exhausted = row[4] >= cfg.max_deliveries
  -- Any claim resets idle time, so an exhausted entry is left alone until it is due.
  if not exhausted or (row[3] >= cfg.dlq_idle and has_room and not patient) then inspect(row[1], row[2], exhausted) end
end
return { #rows == PAGE and '(' .. rows[PAGE][1] or '', burials, present, plain, tally.deleted }
