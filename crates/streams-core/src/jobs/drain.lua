-- An operator's drain, or the end of any drain. ARGV: node id, whether to drain. Returns how many it runs.
if not load_node(ARGV[2]) then return false end
local key = node_key(ARGV[2])
if ARGV[3] == '1' then call('HSET', key, 'draining', 1) else call('HDEL', key, 'draining', 'own_drain') end
local node = load_node(ARGV[2])
advertise(node)
dispatch(node.capabilities)
return call('SCARD', base .. 'running:' .. node.id)
