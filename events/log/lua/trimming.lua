-- Measures logs, and cuts them at the places that a worker has chosen.

local function offset_of(base) return tonumber(string.match(base, '%d+$')) end

local function kept_bytes(key)
  local oldest = call('LINDEX', bases_of(key), 0)
  return oldest and (tonumber(call('HGET', meta_of(key), 'bytes')) or 0) - offset_of(oldest) or 0
end

function script.measure()
  local rows = {}
  for _, key in ipairs(call('ZRANGE', SETS, 0, -1)) do
    local bytes, ms, retired = unpack(call('HMGET', meta_of(key), 'bytes', 'ms', 'retired'))
    local newest, following = call('LINDEX', bases_of(key), -1), call('LINDEX', bases_of(key), 1)
    if bytes and newest then
      local history_ms = following and now - leading_number(following) or 0
      table.insert(rows, {key, kept_bytes(key), bytes - offset_of(newest), history_ms, now - ms, retired and 1 or 0})
    end
  end
  return rows
end

function script.bases()
  local key = arg()
  return {now, tonumber(call('HGET', meta_of(key), 'bytes')) or 0, call('LRANGE', bases_of(key), 0, -1)}
end

-- Drops what precedes the given base, or an earlier one if a running fold has yet to read from there.
function script.cut()
  local key, base = arg(), arg()
  local holder, reads_from = unpack(call('HMGET', meta_of(key), 'holder', 'reads_from'))
  local before = kept_bytes(key)
  for _ = 1, call('LPOS', bases_of(key), base) or 0 do
    local start = string.match(call('LINDEX', bases_of(key), 1), '^%S+')
    if alive(holder) and position_of(start) > (tonumber(reads_from) or math.huge) then break end
    call('LPOP', bases_of(key))
    call('XTRIM', log_of(key), 'MINID', start)
  end
  return before - kept_bytes(key)
end

function script.drop_retired()
  local key = arg()
  if call('HEXISTS', meta_of(key), 'retired') == 0 then return 0 end
  local bytes = kept_bytes(key)
  call('UNLINK', meta_of(key), log_of(key), bases_of(key))
  call('ZREM', SETS, key)
  return bytes
end

function script.ask_for_fold()
  local key = arg()
  if epoch_of(key) then wake(key, false) end
end
