-- The stages of q:destroy on one partition. The first argument names one of the functions below.
local fixed_keys = require("store.fixed_keys")
local jobs = require("store.jobs")
local lease = require("store.lease")
local meta = require("store.meta")
local optional = require("store.optional")
local running = require("store.running")

local DRAIN_STEP = "500"

local stages = {}

--- Returns 1, or else 0 if a job is running, and 2 if a feature owes work that would be lost. The jobs of a worker
--- whose lease has ended do not count, since there may be no other worker to recover them.
---@param call jobq.script.Call
---@param debts string "drop" if such work may be lost
function stages.check(call, debts)
  if running.count(call) > 0 and lease.count_live(call) > 0 then
    return 0
  end
  return debts ~= "drop" and call:ask("owes_work") and 2 or 1
end

--- Does the same, and then pauses the partition and refuses enqueues for a time.
---@param call jobq.script.Call
---@param debts string
---@param milliseconds string
function stages.stop(call, debts, milliseconds)
  local verdict = stages.check(call, debts)
  if verdict ~= 1 then
    return verdict
  end
  meta.change_settings(call, "paused=1")
  meta.freeze(call, milliseconds)
  return 1
end

--- Removes what could make or move a job by the clock.
---@param call jobq.script.Call
function stages.clear(call)
  local keys = call.keys
  local timed = { keys.delayed, keys.running, keys.leases, keys.doomed, unpack(optional.all(call)) }
  call:notify("timed_keys", timed)
  redis.call("UNLINK", unpack(timed))
  return 1
end

--- For the plain layout: removes listed ids with their details, and returns how many.
---@param call jobq.script.Call
function stages.drain(call)
  local ids = redis.call("LPOP", call.keys.queue, DRAIN_STEP) or {}
  for _, id in ipairs(ids) do
    local job = jobs.read(call, id, call.keys.details .. id)
    if job and not (job.elsewhere or job.broken) then
      redis.call("UNLINK", job.key)
    end
  end
  return #ids
end

--- For the plain layout: removes those of some details that are this queue's.
---@param call jobq.script.Call
---@param ... string their keys
function stages.sweep(call, ...)
  for _, key in ipairs({ ... }) do
    if redis.pcall("HGET", key, "jobq:queue") == call.partition.name then
      redis.call("UNLINK", key)
    end
  end
  return 1
end

--- Removes the keys that have a fixed name, which a worker may have written again, and `meta`.
---@param call jobq.script.Call
function stages.remove(call)
  fixed_keys.remove(call)
  return 1
end

---@param call jobq.script.Call
---@param stage string
local function run(call, stage, ...)
  return stages[stage](call, ...)
end

return { mode = "change", run = run }
