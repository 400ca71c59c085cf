-- Closes an empty partition, so that the queue can get another number of them. The first refuses enqueues for a time.
-- Any other drops its shape, so that a client has to ask the first before it can use this one again.
-- Returns 1, or else 0 if it has jobs, and 2 if a feature has something that is bound to this partition.
local blocked = require("store.blocked")
local dead = require("store.dead")
local key_types = require("store.key_types")
local meta = require("store.meta")
local running = require("store.running")
local waiting = require("store.waiting")

---@param call jobq.script.Call
---@param milliseconds string
local function run(call, milliseconds)
  call:refuse_if_outdated()
  key_types.check(call)
  local due, delayed = waiting.count(call)
  if due + delayed + running.count(call) + blocked.count(call) + dead.count(call) > 0 or call:ask("is_occupied") then
    return 0
  elseif call:ask("is_bound") then
    return 2
  elseif call.partition.index == 0 then
    meta.freeze(call, milliseconds)
  else
    redis.call("HDEL", call.keys.meta, "shape")
  end
  return 1
end

return { mode = "change", opens = "unchecked", run = run }
