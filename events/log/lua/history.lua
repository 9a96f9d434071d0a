-- The job history: one stream for all sets, apart from their logs.

-- Each item comes with an id. Returns which were new.
function script.add()
  local recent, fresh = 'arcfold:recorded:' .. arg(), {}
  call('SET', 'arcfold:history-began', whole(now), 'NX')
  while more() do
    local id, item = arg(), arg()
    local is_new = not call('LPOS', recent, id)
    if is_new then
      call('XADD', 'arcfold:history', '*', HISTORY_FORMAT, item)
      call('LPUSH', recent, id)
    end
    table.insert(fresh, is_new and 1 or 0)
  end
  call('LTRIM', recent, 0, RECENT_JOBS + #fresh - 1)
  call('PEXPIRE', recent, RECENT_JOBS_MS)
  return fresh
end

-- A script, since a full Redis would refuse to note the new beginning.
function script.cut()
  local oldest, most = arg(), arg()
  local dropped = call('XTRIM', 'arcfold:history', 'MINID', oldest)
  if dropped + call('XTRIM', 'arcfold:history', 'MAXLEN', most) > 0 then
    local first = call('XRANGE', 'arcfold:history', '-', '+', 'COUNT', 1)[1]
    call('SET', 'arcfold:history-began', first and string.match(first[1], '%d+') or whole(now))
  end
end
