-- Runs at the start of every script: it notices lost writes, and defines appending and waking.
-- Names in capitals that no file defines come from scripts.py.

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

local function log_of(key) return 'arcfold:log:' .. key end
local function meta_of(key) return 'arcfold:meta:' .. key end
local function outbox_of(key) return 'arcfold:outbox:' .. key end
local function bases_of(key) return 'arcfold:bases:' .. key end  -- the places where a fold can start
local function heartbeat_of(process) return 'arcfold:alive:' .. process end

local function leading_number(text) return tonumber(string.match(text or '', '^%d+')) or 0 end

-- A generation is a stretch of time in which Redis lost no write. Its name starts with the time when it began.
-- A writer whose last write is missing begins a new one, unless another writer has done so since.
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

local function alive(process) return process and call('GET', heartbeat_of(process)) == generation end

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

-- The caller puts these in RQ's queue. If it fails to, the sweep finds them overdue in WAKEUPS.
local wakeups = {}

local function watch_wakeup(key) call('ZADD', WAKEUPS, whole(now + WAKEUP_TTL_MS), key) end

local function ask_for_job(key, urgent)
  local job = 'fold-' .. string.sub(redis.sha1hex(nonce .. key), 1, 20)
  call('HSET', meta_of(key), 'job', job, 'job_urgent', urgent and 1 or 0)
  watch_wakeup(key)
  table.insert(wakeups, {key, job, urgent and 'front' or 'back'})
end

-- A lease holder needs no wake-up: it cannot release the lease while there are entries that it has not read.
local function wake(key, urgent)
  local holder, job, job_urgent = unpack(call('HMGET', meta_of(key), 'holder', 'job', 'job_urgent'))
  if alive(holder) then return end
  if not job then return ask_for_job(key, urgent) end
  if urgent and job_urgent ~= '1' then
    call('HSET', meta_of(key), 'job_urgent', 1)
    table.insert(wakeups, {key, job, 'forward'})
  end
end

-- `began` is an encoded EpochBegan, with EPOCH_PLACEHOLDER for its id.
local function begin_epoch(key, began)
  local meta, epoch = meta_of(key), string.sub(redis.sha1hex(nonce .. key .. began), 1, 12)
  if call('EXISTS', meta, log_of(key)) < 2 then call('DEL', meta, log_of(key), bases_of(key)) end
  call('DEL', outbox_of(key))
  call('HDEL', meta, 'holder', 'token', 'job', 'fingerprint', 'unheld_since')
  call('HSET', meta, 'generation', generation, 'epoch', epoch)
  call('ZREM', TIMERS, key)
  call('HDEL', ORDERS, key)
  call('HSET', UNLISTED, key, epoch)
  call('ZADD', SETS, 'inf', key)
  local event = string.gsub(began, EPOCH_PLACEHOLDER, epoch, 1)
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
  return begin_epoch(key, existed and BEGAN_AFTER_LOSS or BEGAN_WITHOUT_LOG), true
end

local function position_of(id) return tonumber(string.match(id, '%d+$')) end

local script = {}
