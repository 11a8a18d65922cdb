-- Adds a failed job to the DLQ, once. Returns how many it added, or nil if the DLQ is full.
local stream, event, id, payload, deliveries, reason, detail = unpack(ARGV, 2)
local seen = seen_key('job', event)
if call('EXISTS', seen) == 1 then return 0 end
if not dlq_has_room() then return false end
call('SET', seen, '', 'EX', 3600)
call('XADD', dlq, '*', 'payload', payload, 'src_stream', stream, 'src_id', event, 'deliveries', deliveries,
  'moved_at_ms', now, 'reason', reason, 'id', id, 'error', detail)
return 1
