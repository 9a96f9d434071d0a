-- Workers' heartbeats, their claims on calls, and the sweep that repairs what a dead one left.

local SWEEP_LIMIT = 1000

local function holds_claim(key, epoch, worker, id)
  local current, began = open(key)
  if began then wake(key, false) end
  local holder = current == epoch and call('HGET', outbox_of(key), id)
  return holder and string.match(holder, '^%S+') == worker
end

local function answer_for_the_dead(key, id, started)
  local failure = started
    and '{"cause":"unknown_outcome","message":"the worker stopped while it ran this call"}'
    or '{"cause":"not_started","message":"the worker stopped before it began this call"}'
  call('HDEL', outbox_of(key), id)
  append(key, '{"type":"Outcome","call":' .. cjson.encode(id) .. ',"failure":' .. failure .. '}')
  wake(key, true)
end

local function hand_back(worker)
  call('DEL', pulse_of(worker))
  for _, key in ipairs(call('SMEMBERS', claims_of(worker))) do
    local outbox = epoch_of(key) and call('HGETALL', outbox_of(key)) or {}
    for i = 1, #outbox, 2 do
      local started = outbox[i + 1] == claim(worker, true)
      if started or outbox[i + 1] == claim(worker, false) then answer_for_the_dead(key, outbox[i], started) end
    end
  end
  call('DEL', claims_of(worker))
  call('HDEL', WORKERS, worker)
end

local function due(index) return call('ZRANGEBYSCORE', index, '-inf', whole(now), 'LIMIT', 0, SWEEP_LIMIT) end

local function renew_wakeup(key)
  local holder, job = unpack(call('HMGET', meta_of(key), 'holder', 'job'))
  if alive(holder) or (job and call('LPOS', QUEUE_KEY, job)) then
    return call('ZADD', WAKEUPS, whole(now + WAKEUP_TTL_MS), key)
  end
  if job then
    call('LREM', QUEUE_KEY .. ':intermediate', 0, job)
    call('DEL', 'rq:job:' .. job)
  end
  open(key)
  enqueue(key, true)
end

function script.join()
  local worker, previous, version, started_ms, lease_ms = arg(), arg(), arg(), number(), arg()
  if previous ~= '' then hand_back(previous) end
  if started_ms == 0 then started_ms = now end
  call('SET', pulse_of(worker), generation, 'PX', lease_ms)
  call('HSET', WORKERS, worker, whole(started_ms) .. ' ' .. version)
  return {started_ms, rules(worker) and 1 or 0}
end

function script.beat()
  local worker, lease_ms = arg(), arg()
  if not alive(worker) then return -1 end
  call('PEXPIRE', pulse_of(worker), lease_ms)
  return rules(worker) and 1 or 0
end

function script.leave() hand_back(arg()) end

function script.fence()
  local key, epoch, worker, id = arg(), arg(), arg(), arg()
  if not (holds_claim(key, epoch, worker, id) and alive(worker)) then return 0 end
  call('HSET', outbox_of(key), id, claim(worker, true))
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

function script.sweep()
  for _, worker in ipairs(call('HKEYS', WORKERS)) do
    if not alive(worker) then hand_back(worker) end
  end
  for _, key in ipairs(due(WAKEUPS)) do renew_wakeup(key) end
  for _, key in ipairs(due(TIMERS)) do
    -- A lease holder sets the timer anew when it commits, and if it dies, its wake-up is renewed.
    call('ZREM', TIMERS, key)
    open(key)
    wake(key, false)
  end
  call('ZREMRANGEBYSCORE', SETS, '-inf', whole(now))
  call('ZREMRANGEBYSCORE', 'rq:wip:' .. QUEUE, '-inf', clock[1])
  local soonest = call('ZRANGE', TIMERS, 0, 0, 'WITHSCORES')[2]
  return soonest and math.max(0, soonest - now) or false
end

-- A dead listener cannot say that it is dead. Each vacancy is reported once.
function script.report_unheld()
  local patience_ms, failure = number(), arg()
  for _, key in ipairs(call('HKEYS', ORDERS)) do
    local meta = meta_of(key)
    if alive(call('HGET', HOLDERS, key)) then
      call('HDEL', meta, 'unheld_since')
    elseif epoch_of(key) then
      call('HSETNX', meta, 'unheld_since', whole(now))
      local since, reported = unpack(call('HMGET', meta, 'unheld_since', 'reported_unheld'))
      local order = since ~= reported and now - since >= patience_ms and cjson.decode(call('HGET', ORDERS, key))
      if order and order.type == 'HoldSession' then
        append(key, '{"type":"SessionFailed","scale_set_id":' .. whole(order.scale_set_id) .. ',"failure":' .. failure .. '}')
        call('HSET', meta, 'reported_unheld', since)
        wake(key, false)
        sessions_changed()
      end
    end
  end
end
