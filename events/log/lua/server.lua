#!lua flags=allow-oom
-- Runs on each new connection. A restart or a failover may have lost writes, so it ends the generation.

local known = redis.call('GET', 'arcfold:server')
if known ~= ARGV[1] then
  redis.call('SET', 'arcfold:server', ARGV[1])
  if known then redis.call('DEL', 'arcfold:generation') end
end
