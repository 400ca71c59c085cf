-- The hooks of a partition that takes the jobs which other programs push.
local adoption = require("features.foreign.adoption")
local arguments = require("store.arguments")
local commands = require("store.commands")
local list = require("store.ready.list")
local ready = require("store.ready")

---@param job jobq.script.Job
---@return boolean
local function has_arguments(job)
  for _, field in ipairs(redis.call("HKEYS", job.key)) do
    if arguments.is_argument(field) then
      return true
    end
  end
  return false
end

---@type jobq.script.Hooks
local on = {}

--- A raw job that is revived has died because `foreign` was not set yet.
function on.left(call, move)
  if move.from ~= "dead" or move.to == "removed" then
    return
  end
  for _, job in ipairs(move.jobs) do
    if job.raw and has_arguments(job) then
      redis.call("HSET", job.key, "jobq:job", adoption.header(call))
      adoption.remember(call)
      job.raw = false
    end
  end
end

function on.raw_header(call)
  return adoption.header(call)
end

function on.record(call, job, record)
  if job.raw and not job.broken and not job.stamp then
    table.insert(record[3], "jobq:job")
    table.insert(record[3], adoption.header(call))
  end
end

--- The set `native` tells jobq's own entries in the list from those of other programs.
function on.push_ready(call, jobs)
  local ids = {}
  for _, job in ipairs(jobs) do
    if ready.belongs_in_list(job) then
      ids[#ids + 1] = job.id
    end
  end
  commands.variadic("SADD", call.keys.native, ids)
  return jobs
end

function on.remove_ready(call, job)
  if job.raw and list.remove_every(call, job.id) then -- Another program can push an id many times.
    return true
  end
  redis.call("SREM", call.keys.native, job.id)
end

function on.listed_job(call, id)
  return call.settings.foreign == "bare" and { id = id, key = call.keys.absent, raw = true } or nil
end

function on.withholds(call, id)
  return not adoption.examine(call, id)
end

--- Other programs wake nobody, so an idle worker has to watch the list.
function on.synced(call, _, reply, count)
  if count == 0 and ready.available(call) == 0 then
    reply.watch = call.keys.queue
  end
end

return on
