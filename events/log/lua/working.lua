-- Workers' heartbeats, their claims on calls, and the sweep that repairs what a dead one left.

local SWEEP_LIMIT = 1000

local function holds_claim(key, epoch, worker, id)
  local current, began = open(key)
  if began then wake(key, false) end
  local holder = current == epoch and call('HGET', outbox_of(key), id)
  return holder and string.match(holder, '^%S+') == worker
end

local function due(index) return call('ZRANGEBYSCORE', index, '-inf', whole(now), 'LIMIT', 0, SWEEP_LIMIT) end

function script.join()
  local worker, previous, version, started_ms, lease_ms = arg(), arg(), arg(), number(), arg()
  call('DEL', heartbeat_of(previous))
  if started_ms == 0 then
    started_ms = now  -- and after all the others, even if the log's time was set back
    for _, other in ipairs(call('HKEYS', WORKERS)) do
      started_ms = math.max(started_ms, leading_number(call('HGET', WORKERS, other)) + 1)
    end
  end
  call('SET', heartbeat_of(worker), generation, 'PX', lease_ms)
  call('HSET', WORKERS, worker, whole(started_ms) .. ' ' .. version)
  local active = is_active(worker)
  -- New settings reach a log only with a fold, which a quiet set would not get.
  if active and (call('SET', 'arcfold:version', version, 'GET') or version) ~= version then
    for _, key in ipairs(call('ZRANGEBYSCORE', SETS, '+inf', '+inf')) do call('ZADD', TIMERS, whole(now), key) end
  end
  return {started_ms, active and 1 or 0}
end

function script.beat()
  local worker, lease_ms = arg(), arg()
  if not alive(worker) then return -1 end
  call('PEXPIRE', heartbeat_of(worker), lease_ms)
  return is_active(worker) and 1 or 0
end

-- Ends a worker's heartbeat, after which it can neither claim nor start a call, and returns its claims.
-- A worker that has none left is forgotten.
function script.expel()
  local worker, claims = arg(), {}
  call('DEL', heartbeat_of(worker))
  for _, key in ipairs(call('SMEMBERS', claims_of(worker))) do
    local epoch = epoch_of(key)
    local outbox = epoch and call('HGETALL', outbox_of(key)) or {}
    for i = 1, #outbox, 2 do
      local started = outbox[i + 1] == claim(worker, true)
      if started or outbox[i + 1] == claim(worker, false) then
        table.insert(claims, {key, epoch, outbox[i], started and 1 or 0})
      end
    end
  end
  if #claims == 0 then
    call('DEL', claims_of(worker))
    call('HDEL', WORKERS, worker)
  end
  return claims
end

function script.fence()
  local key, epoch, worker, id = arg(), arg(), arg(), arg()
  if not (holds_claim(key, epoch, worker, id) and alive(worker) and is_served(key)) then return 0 end
  call('HSET', outbox_of(key), id, claim(worker, true))
  while more() do
    local other = arg()
    if call('HGET', outbox_of(key), other) == claim(worker, false) then
      call('HSET', outbox_of(key), other, claim(worker, true))
    end
  end
  return 1
end

function script.answer()
  while more() do
    local key, epoch, worker, id, urgent, outcome = arg(), arg(), arg(), arg(), arg() == '1', arg()
    if holds_claim(key, epoch, worker, id) then
      call('HDEL', outbox_of(key), id)
      if call('EXISTS', outbox_of(key)) == 0 then call('SREM', claims_of(worker), key) end
      append(key, outcome)
      wake(key, urgent)
    end
  end
end

-- Fires timers. Returns the dead workers, the overdue wake-ups, and the wait until the next timer.
function script.sweep()
  local dead, overdue = {}, {}
  for _, worker in ipairs(call('HKEYS', WORKERS)) do
    if not alive(worker) then table.insert(dead, worker) end
  end
  for _, key in ipairs(due(WAKEUPS)) do
    local holder, job = unpack(call('HMGET', meta_of(key), 'holder', 'job'))
    if not alive(holder) then table.insert(overdue, {key, job or ''}) end
    watch_wakeup(key)
  end
  for _, key in ipairs(due(TIMERS)) do
    -- A lease holder sets the timer anew when it commits, and if it dies, its wake-up is renewed.
    call('ZREM', TIMERS, key)
    open(key)
    wake(key, false)
  end
  call('ZREMRANGEBYSCORE', SETS, '-inf', whole(now))
  local soonest = call('ZRANGE', TIMERS, 0, 0, 'WITHSCORES')[2]
  return {dead, overdue, soonest and math.max(0, soonest - now) or false}
end

-- Replaces each lost job, unless its set has been taken or given another since the sweep.
function script.renew_wakeups()
  while more() do
    local key, lost = arg(), arg()
    local holder, job = unpack(call('HMGET', meta_of(key), 'holder', 'job'))
    if not alive(holder) and (job or '') == lost then
      open(key)
      ask_for_job(key, true)
    end
  end
end

-- The orders that no live listener holds, and since when, unless that has been reported.
function script.unheld()
  local rows = {}
  for _, key in ipairs(call('HKEYS', ORDERS)) do
    local meta = meta_of(key)
    if alive(call('HGET', HOLDERS, key)) then
      call('HDEL', meta, 'unheld_since')
    elseif epoch_of(key) and is_served(key) then
      call('HSETNX', meta, 'unheld_since', whole(now))
      local since, reported = unpack(call('HMGET', meta, 'unheld_since', 'reported_unheld'))
      if since ~= reported then table.insert(rows, {key, call('HGET', ORDERS, key), since, now - since}) end
    end
  end
  return rows
end

-- Appends only if all is still as `unheld` found it.
function script.report_unheld()
  local key, order, since, event = arg(), arg(), arg(), arg()
  local unheld_since, reported = unpack(call('HMGET', meta_of(key), 'unheld_since', 'reported_unheld'))
  if unheld_since ~= since or reported == since or call('HGET', ORDERS, key) ~= order then return end
  if alive(call('HGET', HOLDERS, key)) or not epoch_of(key) then return end
  append(key, event)
  call('HSET', meta_of(key), 'reported_unheld', since)
  wake(key, false)
  sessions_changed()
end
