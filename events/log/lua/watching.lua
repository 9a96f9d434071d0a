-- The watcher's lease, and the appends that it fences.

local LEASE = 'arcfold:watcher'

local function leads(term) return call('GET', LEASE) == generation .. ' ' .. term end

function script.acquire()
  local term, lease_ms = arg(), arg()
  local holder = call('GET', LEASE)
  if holder and string.match(holder, '^%S+') == generation and not leads(term) then return 0 end
  call('SET', LEASE, generation .. ' ' .. term, 'PX', lease_ms)
  return 1
end

function script.renew()
  local term, lease_ms = arg(), arg()
  if not leads(term) then return -1 end
  call('PEXPIRE', LEASE, lease_ms)
  return call('HLEN', UNLISTED)
end

function script.resign()
  if leads(arg()) then call('DEL', LEASE) end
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
