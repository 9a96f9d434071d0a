-- Runs at the start of every script: it settles the generation, and defines appending and waking.

local writer, known_generation, known_writes, nonce, server = unpack(ARGV, 1, 5)
local taken = 5
local function arg() taken = taken + 1; return ARGV[taken] end
local function number() return tonumber(arg()) end
local function more() return taken < #ARGV end

local call = redis.call
local function whole(n) return string.format('%d', n) end
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local SETS, UNLISTED, TIMERS, WAKEUPS = 'arcfold:sets', 'arcfold:unlisted', 'arcfold:timers', 'arcfold:wakeups'
local ORDERS, HOLDERS, SESSIONS_REVISION = 'arcfold:orders', 'arcfold:session-holders', 'arcfold:sessions-revision'
local QUEUE_KEY = 'rq:queue:' .. QUEUE
local WAKEUP_TTL_MS, WRITER_TTL_MS = 1500, 3600000

local function log_of(key) return 'arcfold:log:' .. key end
local function meta_of(key) return 'arcfold:meta:' .. key end
local function outbox_of(key) return 'arcfold:outbox:' .. key end
local function bases_of(key) return 'arcfold:bases:' .. key end  -- the places where a fold can start
local function pulse_of(process) return 'arcfold:alive:' .. process end

local function leading_number(text) return tonumber(string.match(text or '', '^%d+')) or 0 end

-- A generation starts with its time of birth. One that is newer than the writer's already answers its loss.
local generation = call('GET', 'arcfold:generation')
local writes = tonumber(call('GET', 'arcfold:writer:' .. writer)) or 0
local lost_tail = writes < tonumber(known_writes) and leading_number(generation) <= leading_number(known_generation)
if not generation or lost_tail then
  generation = whole(math.max(now, leading_number(known_generation) + 1)) .. '-' .. nonce
  call('SET', 'arcfold:generation', generation)
  if server ~= '' then call('SET', 'arcfold:server', server, 'NX') end
end
writes = math.max(writes, tonumber(known_writes)) + 1
call('SET', 'arcfold:writer:' .. writer, whole(writes), 'PX', WRITER_TTL_MS)

local function alive(process) return process and call('GET', pulse_of(process)) == generation end

local function sessions_changed()
  call('INCR', SESSIONS_REVISION)
  call('PUBLISH', SESSIONS_CHANNEL, '')
end

local function append(key, event)
  local meta = meta_of(key)
  local last = call('HMGET', meta, 'ms', 'position', 'bytes', 'retired')
  local ms, position = whole(math.max(now, tonumber(last[1]) or 0)), whole((tonumber(last[2]) or 0) + 1)
  local id = ms .. '-' .. position
  call('XADD', log_of(key), id, FORMAT, event)
  call('HSET', meta, 'ms', ms, 'position', position, 'bytes', whole((tonumber(last[3]) or 0) + #event))
  if last[4] then
    call('HDEL', meta, 'retired')
    for _, name in ipairs({meta, log_of(key), bases_of(key)}) do call('PERSIST', name) end
    call('ZADD', SETS, 'inf', key)
  end
  return id
end

local function add_base(key, id, size)
  local bytes = call('HGET', meta_of(key), 'bytes')
  call('RPUSH', bases_of(key), id .. ' ' .. whole(bytes - size))
  call('HSET', meta_of(key), 'base', id, 'base_bytes', bytes, 'base_size', size)
end

-- The job is written here, and not by RQ's client, so that an entry and its wake-up are one atomic write.
local function enqueue(key, urgent)
  local job = 'fold-' .. string.sub(redis.sha1hex(nonce .. key), 1, 20)
  call('HSET', 'rq:job:' .. job, 'data', '["' .. FOLD_FUNCTION .. '",null,[' .. cjson.encode(key) .. '],{}]',
    'origin', QUEUE, 'status', 'queued', 'description', key)
  call(urgent and 'LPUSH' or 'RPUSH', QUEUE_KEY, job)
  call('HSET', meta_of(key), 'job', job, 'job_urgent', urgent and 1 or 0)
  call('ZADD', WAKEUPS, whole(now + WAKEUP_TTL_MS), key)
end

-- A lease holder needs no wake-up: it cannot release the lease while there are entries that it has not read.
local function wake(key, urgent)
  local holder, job, job_urgent = unpack(call('HMGET', meta_of(key), 'holder', 'job', 'job_urgent'))
  if alive(holder) then return end
  if not job then return enqueue(key, urgent) end
  if urgent and job_urgent ~= '1' and call('LREM', QUEUE_KEY, -1, job) == 1 then
    call('LPUSH', QUEUE_KEY, job)
    call('HSET', meta_of(key), 'job_urgent', 1)
  end
end

local function begin_epoch(key, why)
  local meta, epoch = meta_of(key), string.sub(redis.sha1hex(nonce .. key .. why), 1, 12)
  if call('EXISTS', meta, log_of(key)) < 2 then call('DEL', meta, log_of(key), bases_of(key)) end
  call('DEL', outbox_of(key))
  call('HDEL', meta, 'holder', 'token', 'job', 'fingerprint', 'unheld_since')
  call('HSET', meta, 'generation', generation, 'epoch', epoch)
  call('ZREM', TIMERS, key)
  call('HDEL', ORDERS, key)
  call('HSET', UNLISTED, key, epoch)
  call('ZADD', SETS, 'inf', key)
  local event = '{"type":"EpochBegan","epoch":"' .. epoch .. '","why":' .. cjson.encode(why) .. '}'
  add_base(key, append(key, event), #event)
  sessions_changed()
  return epoch
end

local function epoch_of(key)
  local its_generation, epoch = unpack(call('HMGET', meta_of(key), 'generation', 'epoch'))
  return its_generation == generation and call('EXISTS', log_of(key)) == 1 and epoch
end

-- Returns the stream's epoch, and whether it began just now.
local function open(key)
  local epoch = epoch_of(key)
  if epoch then return epoch, false end
  local existed = call('EXISTS', log_of(key)) == 1
  return begin_epoch(key, existed and 'Redis may have lost writes' or 'there was no log'), true
end

local function position_of(id) return tonumber(string.match(id, '%d+$')) end

-- Entries from the position `reads_from` on, if it is given, stay.
local function trim(key, keep_ms, keep_bytes, reads_from)
  local bytes = tonumber(call('HGET', meta_of(key), 'bytes')) or 0
  while true do
    local oldest, following = unpack(call('LRANGE', bases_of(key), 0, 1))
    if not following then return end
    local too_large = bytes - string.match(oldest, '%d+$') > keep_bytes
    if not too_large and leading_number(following) >= now - keep_ms then return end
    local start = string.match(following, '^%S+')
    if reads_from and position_of(start) > reads_from then return end
    call('LPOP', bases_of(key))
    call('XTRIM', log_of(key), 'MINID', start)
  end
end

local script = {}
