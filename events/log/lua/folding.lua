-- A set's lease, and the reads and commits under it. The lease lasts as long as its worker's heartbeat.

local key, worker, token = arg(), arg(), arg()
local meta = meta_of(key)

local function holds_lease()
  if not is_served(key) then return false end
  local epoch, began = open(key)
  if began then wake(key, false) end
  return call('HGET', meta, 'token') == token and alive(worker) and epoch
end

local function page(epoch, start, cold)
  local ms, position, bytes, base, base_bytes, base_size =
    unpack(call('HMGET', meta, 'ms', 'position', 'bytes', 'base', 'base_bytes', 'base_size'))
  catch_up_with(ms)
  call('HDEL', meta, 'job_urgent')
  local entries = call('XRANGE', log_of(key), start, '+', 'COUNT', PAGE)
  local since_base = {bytes - base_bytes, now - leading_number(base), tonumber(base_size)}
  return {epoch, now, tonumber(position), cold and 1 or 0, since_base, entries}
end

local function can_resume(start, far_behind)
  local oldest = string.match(call('LINDEX', bases_of(key), 0), '^%S+')
  local position = position_of(start)
  return position >= position_of(oldest) and position > position_of(call('HGET', meta, 'base')) - far_behind
end

local function release()
  call('HDEL', meta, 'holder', 'token')
  call('ZREM', WAKEUPS, key)
end

local function note_for_metrics(first_unread, order, polls, summary)
  local ms, position = unpack(call('HMGET', meta, 'ms', 'position'))
  call('HSET', meta, 'unfolded', first_unread or ms .. '-' .. whole(position + 1))
  if summary ~= '' then
    call('HSET', meta, 'summary', summary)
    call('HDEL', meta, 'isolated')
  end
  if polls then
    call('HSETNX', meta, 'polled_ms', whole(now))
  elseif order ~= '' then
    call('HDEL', meta, 'polled_ms')
  end
end

-- Adds the time for which the set had its last counts of idle and starting runners to the hours' totals.
local function replace_level(level)
  local since, before = string.match(call('HGET', 'arcfold:levels', key) or '0 0 0 0', '(%d+) (.+)')
  if before == level then return end
  local idle, starting = string.match(before, '(%d+) (%d+)')
  local from, hour_ms = math.max(tonumber(since), now - LONGEST_LEVEL_MS), 3600000
  while from < now and idle + starting > 0 do
    local start = from - from % hour_ms
    local ms, hour = math.min(now, start + hour_ms) - from, whole(start / 1000)
    for what, count in pairs({idle = idle, starting = starting}) do
      if count ~= '0' then call('HINCRBY', 'arcfold:hours:' .. hour, what .. ' ' .. key, whole(count * ms)) end
    end
    call('ZADD', 'arcfold:hours', hour, hour)
    from = start + hour_ms
  end
  if level == '0 0 0' then
    call('HDEL', 'arcfold:levels', key)
  else
    call('HSET', 'arcfold:levels', key, whole(now) .. ' ' .. level)
  end
end

function script.take()
  local fingerprint, cached_epoch, start, far_behind = arg(), arg(), arg(), number()
  call('HDEL', meta, 'job')
  if not is_served(key) then return false end  -- its wake-up stands, for a worker that does serve it
  local epoch = open(key)
  local holder, paused_until, machines = unpack(call('HMGET', meta, 'holder', 'paused_until', 'fingerprint'))
  if holder ~= worker and alive(holder) then return false end
  if not is_active(worker) then
    ask_for_job(key, true)
    return 'superseded'
  end
  if now < (tonumber(paused_until) or 0) then
    release()
    call('ZADD', TIMERS, paused_until, key)
    return false
  end
  -- Checked before any read, since other machines' checkpoints and decisions may be unreadable to these.
  if machines and machines ~= fingerprint then epoch = begin_epoch(key, BEGAN_WITH_NEW_MACHINES) end
  call('HSET', meta, 'holder', worker, 'token', token, 'fingerprint', fingerprint)
  watch_wakeup(key)
  local cold = not (epoch == cached_epoch and can_resume(start, far_behind))
  if cold then start = call('HGET', meta, 'base') end
  call('HSET', meta, 'reads_from', whole(position_of(start)))
  return page(epoch, start, cold)
end

function script.read()
  local start, epoch = arg(), holds_lease()
  if not epoch then return false end
  if more() then append(key, arg()) end
  return page(epoch, start, false)
end

function script.commit()
  local start, decision, checkpoint, order, deadline = arg(), arg(), arg(), arg(), arg()
  local polls, retired, afterwards, keep_ms, summary = arg() == '1', arg() == '1', arg(), number(), arg()
  local level, backlog, epoch = arg(), number(), holds_lease()
  if not epoch then return false end
  if level ~= '' then replace_level(level) end
  local unread = tonumber(call('HGET', meta, 'position')) >= position_of(start)
  -- The checkpoint goes first, so that a log that is trimmed here starts with it in fold order.
  if checkpoint ~= '' then
    append(key, checkpoint)
    add_base(key, start, #checkpoint)
  end
  if decision ~= '' then append(key, decision) end
  for _ = 1, number() do
    local other = arg()
    open(other)
    append(other, arg())
    wake(other, true)
  end
  if more() then call('SADD', claims_of(worker), key) end
  while more() do call('HSET', outbox_of(key), arg(), claim(worker, false)) end
  if order ~= '' then
    call('HSET', ORDERS, key, order)
    sessions_changed()
  end
  note_for_metrics(unread and start, order, polls, summary)
  if deadline == '' then call('ZREM', TIMERS, key) else call('ZADD', TIMERS, deadline, key) end
  if afterwards == 'hold' then return 'held' end
  if unread and afterwards == 'go on' then return page(epoch, start, false) end
  release()
  if unread then
    -- A set with many calls open gives way to the others: its next urgent outcome brings it forward.
    ask_for_job(key, call('HGET', meta, 'job_urgent') == '1' and call('HLEN', outbox_of(key)) < backlog)
  elseif retired and call('EXISTS', outbox_of(key)) == 0 then
    retire(key, keep_ms)
  end
  return 'released'
end

function script.isolate()
  if not holds_lease() then return false end
  local began, crashes, pause_ms = arg(), arg(), number()
  begin_epoch(key, began)
  release()
  call('HSET', meta, 'crashes', crashes, 'paused_until', whole(now + pause_ms), 'isolated', 1)
  call('ZADD', TIMERS, whole(now + pause_ms), key)
  return true
end
