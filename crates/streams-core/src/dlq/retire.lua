-- Moves a dead letter to the history. Returns whether it was still there.
local letter, id, action, by, why = unpack(ARGV, 2)
local entry = call('XRANGE', dlq, letter, letter)[1]
if not entry then return 0 end
local was = by_name(entry[2])
call('XADD', base .. 'dlq:history', '*', 'action', action, 'letter', letter, 'id', id, 'by', by, 'why', why,
  'reason', was.reason or '', 'error', was.error or '', 'payload', was.payload or '')
call('ZREM', base .. 'dlq:expiring', letter)
return call('XDEL', dlq, letter)
