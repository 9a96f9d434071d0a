-- Sessions, shared between listener processes. A lease lasts as long as its process's heartbeat.

local me = arg()

local function live_listeners()
  local live = {}
  for _, listener in ipairs(call('SMEMBERS', LISTENERS)) do
    if alive(listener) then table.insert(live, listener) else call('SREM', LISTENERS, listener) end
  end
  table.sort(live)
  return live
end

local function held_by_another(key)
  local holder = call('HGET', HOLDERS, key)
  return holder ~= me and alive(holder)
end

-- Returns a text that changes whenever a survey would.
function script.beat()
  call('SET', heartbeat_of(me), generation, 'PX', arg())
  call('SADD', LISTENERS, me)
  return generation .. ' ' .. (call('GET', SESSIONS_REVISION) or '') .. ' ' .. table.concat(live_listeners(), ' ')
end

function script.survey()
  local ordered, mine, seen, free = {}, {}, {}, {}
  for _, key in ipairs(call('HKEYS', ORDERS)) do
    if is_served(key) then table.insert(ordered, key) end
  end
  local share, count = math.ceil(#ordered / math.max(1, #live_listeners())), 0
  local function keep(key)
    local epoch = epoch_of(key)
    call('HSET', HOLDERS, key, me)
    seen[key] = true
    local reported_unheld = tonumber(call('HGET', meta_of(key), 'reported_unheld')) or 0
    call('HDEL', meta_of(key), 'unheld_since')
    table.insert(mine, {key, epoch or '', epoch and call('HGET', ORDERS, key) or '', reported_unheld})
    count = count + call('HEXISTS', ORDERS, key)
  end
  while more() do
    local key = arg()
    if is_served(key) and not held_by_another(key) then keep(key) end
  end
  for _, key in ipairs(ordered) do
    if not seen[key] and not held_by_another(key) and epoch_of(key) then
      if call('HGET', HOLDERS, key) == me then keep(key) else table.insert(free, key) end
    end
  end
  for _, key in ipairs(free) do
    if count < share then keep(key) end
  end
  for _, key in ipairs(call('HKEYS', HOLDERS)) do
    if not seen[key] and not held_by_another(key) then call('HDEL', HOLDERS, key) end
  end
  return {share, mine}
end

-- Returns the stream's epoch, having appended only if that is the one given; or nothing without the lease.
function script.report()
  local key, known_epoch, lease_ms, urgent, event = arg(), arg(), arg(), arg() == '1', arg()
  if held_by_another(key) or not is_served(key) then return false end
  if not alive(me) then call('SET', heartbeat_of(me), generation, 'PX', lease_ms) end
  call('HSET', HOLDERS, key, me)
  local epoch = open(key)
  if epoch == known_epoch then append(key, event) end
  wake(key, urgent)
  return epoch
end

function script.note_polls()
  while more() do
    local meta = meta_of(arg())
    if call('HEXISTS', meta, 'polled_ms') == 1 then call('HSET', meta, 'polled_ms', whole(now)) end
  end
end

function script.release()
  local key, fulfilled = arg(), arg()
  if held_by_another(key) then return end
  call('HDEL', HOLDERS, key)
  if call('HGET', ORDERS, key) == fulfilled then call('HDEL', ORDERS, key) end
  sessions_changed()
end

function script.leave()
  call('DEL', heartbeat_of(me))
  call('SREM', LISTENERS, me)
  sessions_changed()
end
