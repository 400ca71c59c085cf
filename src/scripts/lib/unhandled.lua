-- Jobs whose name a worker had no handler for. A deploy may bring one, so they are put off without using an attempt.
local clock = require("lib.clock")
local keys = require("lib.partition").keys

local unhandled = {}

local PATIENCE = 24 * 3600 * 1e6
local FIRST_PAUSE, LONGEST_PAUSE = 1e6, 60e6
local MAX_NAMES, INDEX_LIFE = 100, "3600000"

--- Returns since when a job has found no handler.
---@param job jobq.script.Job
---@return number?
function unhandled.since(job)
  return tonumber(redis.call("HGET", job.key, "jobq:unhandled"))
end

--- Notes the job as an example of its name.
---@param job jobq.script.Job
---@param message string
---@return table fields as lib/retry.lua gives them
function unhandled.put_off(job, message)
  local since = unhandled.since(job) or clock.now
  local fields = { failures = job.failures + 1, error = message, traceback = false, unhandled = false }
  if clock.now - since >= PATIENCE then
    return fields
  end
  local pause = math.min(FIRST_PAUSE + math.max(clock.now - since, 0) / 2, LONGEST_PAUSE)
  fields.failures, fields.unhandled, fields.run_at = job.failures, since, math.floor(clock.now + pause)
  local names, name = redis.pcall("HLEN", keys.unhandled), job.header.name
  if type(names) == "number" and (names < MAX_NAMES or redis.call("HEXISTS", keys.unhandled, name) == 1) then
    redis.call("HSET", keys.unhandled, name, job.id)
    redis.call("PEXPIRE", keys.unhandled, INDEX_LIFE)
  end
  return fields
end

return unhandled
