-- Which workers there are, which of them may fold, and how a claim on a call is written.

local function claims_of(worker) return 'arcfold:claims:' .. worker end
local function claim(worker, started) return worker .. (started and ' started' or ' waiting') end

-- Only workers with the version of the one that started last may fold.
local function is_active(worker)
  if not alive(worker) then return false end
  local workers, newest = call('HGETALL', WORKERS), call('HGET', WORKERS, worker)
  local own_version = string.match(newest, '%S+$')
  for i = 1, #workers, 2 do
    -- Start times have the same number of digits, so the text sorts by them, and then by version.
    if workers[i + 1] > newest and alive(workers[i]) then newest = workers[i + 1] end
  end
  return string.match(newest, '%S+$') == own_version
end
