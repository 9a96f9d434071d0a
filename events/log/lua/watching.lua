-- The watcher's lease, and the appends that it fences.

local function leads(term) return call('GET', WATCHER) == generation .. ' ' .. term end

function script.acquire()
  local term, lease_ms = arg(), arg()
  local holder = call('GET', WATCHER)
  if holder and string.match(holder, '^%S+') == generation and not leads(term) then return 0 end
  call('SET', WATCHER, generation .. ' ' .. term, 'PX', lease_ms)
  if call('GET', WATCHED) ~= own_namespace then
    call('SET', WATCHED, own_namespace)
    sessions_changed()
  end
  return 1
end

function script.renew()
  local term, lease_ms = arg(), arg()
  if not leads(term) then return -1 end
  call('PEXPIRE', WATCHER, lease_ms)
  return call('HLEN', UNLISTED)
end

function script.resign()
  if leads(arg()) then call('DEL', WATCHER) end
end

function script.readings()
  local rows = {}
  if not leads(arg()) then return rows end
  for _, key in ipairs(call('ZRANGEBYSCORE', SETS, '+inf', '+inf')) do
    local summary, isolated, unfolded, polled_ms =
      unpack(call('HMGET', meta_of(key), 'summary', 'isolated', 'unfolded', 'polled_ms'))
    local oldest = call('XRANGE', log_of(key), unfolded or '-', '+', 'COUNT', 1)[1]
    local unfolded_ms = leading_number(oldest and oldest[1])
    table.insert(rows, {key, summary or '', isolated and 1 or 0, now, unfolded_ms, tonumber(polled_ms) or 0})
  end
  return rows
end

-- Ends the epochs of sets that are no longer watched, without a word about their objects.
function script.shelve()
  if not leads(arg()) then return 0 end
  local keep_ms = number()
  while more() do
    local key = arg()
    call('DEL', outbox_of(key))
    call('HDEL', ORDERS, key)
    call('HDEL', UNLISTED, key)
    call('ZREM', WAKEUPS, key)
    call('HSET', meta_of(key), 'generation', 'shelved')
    retire(key, keep_ms)
  end
  return 1
end

function script.deliver()
  if not leads(arg()) then return 0 end
  while more() do
    local key, is_whole, listed_for, count = arg(), arg() == '1', arg(), number()
    local epoch, began = open(key)
    for _ = 1, count do append(key, arg()) end
    if is_whole and (began or epoch == listed_for) then
      append(key, PICTURE_COMPLETE)
      call('HDEL', UNLISTED, key)
    end
    wake(key, false)
  end
  return 1
end
