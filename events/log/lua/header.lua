-- Runs at the start of every script: it names the keys, and keeps other installations out.
-- Names in capitals that no file defines come from scripts.py.

local taken = 0
local function arg() taken = taken + 1; return ARGV[taken] end
local function number() return tonumber(arg()) end
local function more() return taken < #ARGV end

local call = redis.call
local function whole(n) return string.format('%d', n) end
local function leading_number(text) return tonumber(string.match(text or '', '^%d+')) or 0 end
local clock = call('TIME')
local raw = clock[1] * 1000 + math.floor(clock[2] / 1000)

local SETS, UNLISTED, TIMERS, WAKEUPS = 'arcfold:sets', 'arcfold:unlisted', 'arcfold:timers', 'arcfold:wakeups'
local ORDERS, HOLDERS, SESSIONS_REVISION = 'arcfold:orders', 'arcfold:session-holders', 'arcfold:sessions-revision'
local GENERATION, WATCHER, LISTENERS = 'arcfold:generation', 'arcfold:watcher', 'arcfold:listeners'
local WORKERS = 'arcfold:workers'  -- identity: "<start time> <version>"
local TOTALS = 'arcfold:totals'  -- 'appended': the bytes that all logs have ever taken
local WATCHED = 'arcfold:watched'  -- the namespace of the last active watcher; empty for all

local function log_of(key) return 'arcfold:log:' .. key end
local function meta_of(key) return 'arcfold:meta:' .. key end
local function outbox_of(key) return 'arcfold:outbox:' .. key end
local function bases_of(key) return 'arcfold:bases:' .. key end  -- the places where a fold can start
local function heartbeat_of(process) return 'arcfold:alive:' .. process end

local claim_id, claimant = arg(), arg()
if claim_id ~= '' then
  local holder = call('HGET', INSTALLATION, 'id')
  if holder and holder ~= claim_id then return redis.error_reply('TAKEN another installation has this database') end
  if not holder then call('HSET', INSTALLATION, 'id', claim_id, 'about', claimant) end
  call('HSET', INSTALLATION, 'seen', whole(raw))
end

-- A set is left alone unless both this process and the watcher are told to serve its namespace.
local own_namespace, watched_namespace = arg(), nil
local function is_served(key)
  watched_namespace = watched_namespace or call('GET', WATCHED) or ''
  local namespace = string.match(key, '^[^/]*')
  if namespace == POOLS then return true end
  return (own_namespace == '' or own_namespace == namespace)
    and (watched_namespace == '' or watched_namespace == namespace)
end
