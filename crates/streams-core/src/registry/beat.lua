-- Registers the instance with its status. ARGV[2]: the status, or '' when it stops. Returns the silent instances.
call('HSET', base .. 'instances', cfg.instance, ARGV[2])
call('ZADD', base .. 'heartbeats', ARGV[2] == '' and 0 or now, cfg.instance)
return call('ZRANGEBYSCORE', base .. 'heartbeats', '-inf', now - cfg.lease / 2)
