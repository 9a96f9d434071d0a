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
function script.revision()
  return generation .. ' ' .. (call('GET', SESSIONS_REVISION) or '') .. ' ' .. table.concat(live_listeners(), ' ')
end

local function renew(lease_ms)
  call('SET', heartbeat_of(me), generation, 'PX', lease_ms)
  call('SADD', LISTENERS, me)
end

function script.beat()
  renew(arg())
  return script.revision()
end

local function as_table(hash)
  local flat, values, keys = call('HGETALL', hash), {}, {}
  for i = 1, #flat, 2 do
    values[flat[i]] = flat[i + 1]
    table.insert(keys, flat[i])
  end
  return values, keys
end

-- Redis serves nobody else meanwhile, so this makes few calls for each set.
function script.survey()
  local orders, all_ordered = as_table(ORDERS)
  local holders, held = as_table(HOLDERS)
  local ordered, mine, seen, free, lives = {}, {}, {}, {}, {}
  for _, key in ipairs(all_ordered) do
    if is_served(key) then table.insert(ordered, key) end
  end
  local share, count = math.ceil(#ordered / math.max(1, #live_listeners())), 0
  local function is_anothers(key)
    local holder = holders[key]
    if not holder or holder == me then return false end
    if lives[holder] == nil then lives[holder] = alive(holder) end
    return lives[holder]
  end
  local function keep(key)
    local its_generation, epoch, reported_unheld, unheld_since =
      unpack(call('HMGET', meta_of(key), 'generation', 'epoch', 'reported_unheld', 'unheld_since'))
    epoch = its_generation == generation and call('EXISTS', log_of(key)) == 1 and epoch
    if holders[key] ~= me then call('HSET', HOLDERS, key, me) end
    if unheld_since then call('HDEL', meta_of(key), 'unheld_since') end
    seen[key] = true
    table.insert(mine, {key, epoch or '', epoch and orders[key] or '', tonumber(reported_unheld) or 0})
    if orders[key] then count = count + 1 end
  end
  while more() do
    local key = arg()
    if is_served(key) and not is_anothers(key) then keep(key) end
  end
  for _, key in ipairs(ordered) do
    if not seen[key] and not is_anothers(key) and epoch_of(key) then
      if holders[key] == me then keep(key) else table.insert(free, key) end
    end
  end
  for _, key in ipairs(free) do
    if count < share then keep(key) end
  end
  for _, key in ipairs(held) do
    if not seen[key] and not is_anothers(key) then call('HDEL', HOLDERS, key) end
  end
  return {share, mine}
end

-- Returns the stream's epoch, having appended only if that is the one given; or nothing without the lease.
function script.report()
  local key, known_epoch, lease_ms, urgent, event = arg(), arg(), arg(), arg() == '1', arg()
  if held_by_another(key) or not is_served(key) then return false end
  if not alive(me) then renew(lease_ms) end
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
