-- Defines `now`, the log's time: Redis's clock plus an offset that takes up its steps.

local CLOCK = 'arcfold:clock'
local STEP_MS = 2000  -- a smaller step forward passes for time
local SLOWDOWN = 0.1  -- at which a log that is ahead lets the clock catch up
local LONGEST_LEAD_MS = 600000

local wall, at_least, highest_offset = number(), number(), number()
local last_raw, offset = unpack(call('HMGET', CLOCK, 'raw', 'offset'))
if not last_raw then at_least = nil end
last_raw, offset = tonumber(last_raw) or raw, tonumber(offset) or 0
local last = last_raw + offset

-- Keys expire by Redis's own clock, so a dead process would keep its lease for the length of the step.
local function shorten_leases(by_ms)
  local leases = {WATCHER}
  for _, worker in ipairs(call('HKEYS', WORKERS)) do table.insert(leases, heartbeat_of(worker)) end
  for _, listener in ipairs(call('SMEMBERS', LISTENERS)) do table.insert(leases, heartbeat_of(listener)) end
  for _, lease in ipairs(leases) do
    call('PEXPIRE', lease, whole(math.max(STEP_MS, call('PTTL', lease) - by_ms)), 'LT')
  end
end

-- A stream's ids cannot go back.
local function drop_logs_from_the_future()
  for _, key in ipairs(call('ZRANGE', SETS, 0, -1)) do
    local ms, retired = unpack(call('HMGET', meta_of(key), 'ms', 'retired'))
    if (tonumber(ms) or 0) > raw then
      call('UNLINK', meta_of(key), log_of(key), bases_of(key))
      if retired then call('ZREM', SETS, key) end
    end
  end
end

if raw < last_raw then
  shorten_leases(last_raw - raw)
  offset = math.max(last, at_least or 0) - raw
elseif at_least and raw + offset - math.max(last, at_least) > STEP_MS then
  -- Either the clock was stepped, or this request was slow. The writer can tell once it has the answer.
  if not highest_offset then return raw end
  if offset - highest_offset > STEP_MS then offset = math.max(highest_offset, last - raw) end
end

-- The offset goes once the writer's clock sides with Redis's, since the step was then a correction.
if math.abs(offset) <= STEP_MS or 2 * math.abs(raw - wall) < math.abs(raw + offset - wall) then
  if offset > 0 and offset <= LONGEST_LEAD_MS then
    offset = math.max(0, offset - SLOWDOWN * math.max(0, raw - last_raw), last - raw)
  else
    if offset > 0 then drop_logs_from_the_future() end
    if math.abs(offset) > STEP_MS then call('DEL', GENERATION) end  -- so that no epoch sees the jump
    offset = 0
  end
end

local now
local function set_clock(to_offset)
  now = math.floor(raw + to_offset + 0.5)
  call('HSET', CLOCK, 'raw', whole(raw), 'offset', string.format('%.3f', to_offset))
end
set_clock(offset)

-- For a log that was stamped without the offset, as an earlier version does.
local function catch_up_with(ms)
  if (tonumber(ms) or 0) > now then set_clock(ms - raw) end
end
