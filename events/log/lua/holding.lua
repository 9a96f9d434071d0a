-- GitHub's rate limits, shared between processes.

function script.hold()
  local name, until_unix, for_ms = arg(), arg(), arg()
  if tonumber(until_unix) > (tonumber(call('GET', name)) or 0) then call('SET', name, until_unix, 'PX', for_ms) end
end
