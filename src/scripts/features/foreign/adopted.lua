-- The hooks of a partition that may have adopted jobs, whether or not it still takes new ones.
local adoption = require("features.foreign.adoption")
local commands = require("store.commands")
local header = require("store.header")
local ranked = require("store.ready.ranked")
local wakeup = require("store.wakeup")

---@param job jobq.script.Job
---@return boolean
local function is_adopted(job)
  return job.header.types == header.UNTYPED and not job.raw
end

---@type jobq.script.Hooks
local on = {}

function on.check_keys(call)
  commands.checked("ZCARD", call.keys.aside)
  commands.checked("SISMEMBER", call.keys.native, "")
end

function on.find_live(call, id)
  local key = call.keys.adopted .. id
  return redis.call("EXISTS", key) == 1 and key or nil
end

function on.live_key(call, job)
  return is_adopted(job) and call.keys.adopted .. job.id or nil
end

function on.push_ready(call, list, place)
  local adopted, others = {}, {}
  for _, job in ipairs(list) do
    local part = is_adopted(job) and adopted or others
    part[#part + 1] = job
  end
  if adopted[1] then
    ranked.push(call, adopted, place)
    wakeup.set(call, true)
  end
  return others
end

function on.upkeep(call)
  adoption.recheck(call)
end

function on.claimed(call, ids, reply)
  reply.adopted = {}
  for position, id in ipairs(ids) do
    reply.adopted[position] = on.find_live(call, id) ~= nil
  end
end

function on.synced(call, _, reply, count)
  if count == 0 and not reply.limited and redis.call("EXISTS", call.keys.aside) == 1 then
    reply.returning = true
  end
end

function on.timed_keys(call, keys)
  keys[#keys + 1] = call.keys.aside
end

return on
