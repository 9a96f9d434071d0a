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
  call('LTRIM', recent, 0, RECENT_JOBS - 1)
  call('PEXPIRE', recent, RECENT_JOBS_MS)
  return fresh
end
