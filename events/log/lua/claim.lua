#!lua flags=allow-oom
-- Replaces the claim on this database, unless it has changed since it was read.

local mark, expected, displaces = KEYS[1], ARGV[1], ARGV[2] == '1'
if (redis.call('HGET', mark, 'id') or '') ~= expected then return 0 end
redis.call('HSET', mark, unpack(ARGV, 3))
-- What the logs say of another installation's objects must decide nothing here.
if displaces then redis.call('DEL', 'arcfold:generation') end
return 1
