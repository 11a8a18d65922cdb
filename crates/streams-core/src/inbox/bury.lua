-- Moves entries to the DLQ while it has room. ARGV[2]: the id, reason and error of each. Returns how many moved.
for _, burial in ipairs(cjson.decode(ARGV[2])) do
  if not dlq_has_room() then break end
  -- The claim finds nothing if the entry has been acked, or handed to a socket, since it was reported.
  local idle = burial.reason == 'target_absent' and cfg.dlq_idle or 0
  local entry = call('XCLAIM', inbox, cfg.group, cfg.instance, idle, burial.id, 'JUSTID')[1]
    and call('XRANGE', inbox, burial.id, burial.id)[1]
  if entry then
    local target = address_of(entry[1], entry[2])
    local has_come_back = target and state_of(target).present and call('HEXISTS', due, burial.id) == 0
    if not has_come_back then bury(entry[1], entry[2], burial.reason, burial.error) end
  end
end
return tally.buried
