-- The queue's numbers as JSON, or with ARGV[2] the nodes.
if ARGV[2] == '0' then return stats() end
local all = {}
for i, id in ipairs(call('ZRANGE', nodes, 0, -1)) do
  local node = by_name(call('HGETALL', node_key(id)))
  all[i] = string.format('{"node_id":%s,"slots":%d,"running":%d,"connected":%s,"draining":%s,"capabilities":',
    quote(id), node.slots, call('SCARD', base .. 'running:' .. id), tostring(node.socket ~= nil),
    tostring(is_draining(node))) .. node.capabilities .. '}'
end
return '[' .. table.concat(all, ',') .. ']'
