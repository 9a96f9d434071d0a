-- Follows the header and the clock in every script: it notices lost writes, and defines appending and waking.

local writer, known_generation, known_writes, nonce, server = arg(), arg(), arg(), arg(), arg()

-- A generation is a stretch of time in which Redis lost no write. Its name starts with the time when it began.
-- A writer whose last write is missing begins a new one, unless another writer has done so since.
local generation = call('GET', GENERATION)
local writes = tonumber(call('GET', 'arcfold:writer:' .. writer)) or 0
local lost_tail = writes < tonumber(known_writes) and leading_number(generation) <= leading_number(known_generation)
if not generation or lost_tail then
  generation = whole(math.max(now, leading_number(known_generation) + 1)) .. '-' .. nonce
  call('SET', GENERATION, generation)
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
  catch_up_with(last[1])
  local ms, position = whole(now), whole((tonumber(last[2]) or 0) + 1)
  local id = ms .. '-' .. position
  call('XADD', log_of(key), id, FORMAT, event)
  call('HSET', meta, 'ms', ms, 'position', position, 'bytes', whole((tonumber(last[3]) or 0) + #event))
  call('HINCRBY', TOTALS, 'appended', #event)
  if last[4] then
    call('HDEL', meta, 'retired')
    for _, name in ipairs({meta, log_of(key), bases_of(key)}) do call('PERSIST', name) end
    call('ZADD', SETS, 'inf', key)
  end
  return id
end

local function retire(key, keep_ms)
  call('HSET', meta_of(key), 'retired', 1)
  for _, name in ipairs({meta_of(key), log_of(key), bases_of(key)}) do call('PEXPIRE', name, whole(keep_ms)) end
  call('ZADD', SETS, whole(now + keep_ms), key)
  call('ZREM', TIMERS, key)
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
  if alive(holder) then
    if urgent then call('HSET', meta_of(key), 'job_urgent', 1) end  -- for the job that follows its turn
    return
  end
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
  if call('EXISTS', log_of(key)) == 0 then return begin_epoch(key, BEGAN_WITHOUT_LOG), true end
  local shelved = call('HGET', meta_of(key), 'generation') == 'shelved'
  return begin_epoch(key, shelved and BEGAN_AFTER_SHELVING or BEGAN_AFTER_LOSS), true
end

local function position_of(id) return tonumber(string.match(id, '%d+$')) end

local script = {}
