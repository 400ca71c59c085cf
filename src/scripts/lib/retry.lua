-- What a failed or postponed run leaves for the next one. It only computes; lib/finish.lua writes.
local OUTCOME = require("jobq.protocol.letters").OUTCOME
local clock = require("lib.clock")

local MAX_BACKOFF = 3600 * 1000
local GOLDEN_RATIO = 0.6180339887 -- Steps of this length spread a batch's jitter evenly.

local jitter ---@type number?

--- The pause doubles or comes from a list, and gets up to a quarter added.
--- Redis seeds math.random the same for every script.
---@param job jobq.script.Job
---@param failures number
---@return number microseconds
local function backoff(job, failures)
  jitter = ((jitter or tonumber(redis.sha1hex(job.id .. clock.stamp):sub(1, 4), 16) / 65536) + GOLDEN_RATIO) % 1
  local options, pauses = job.header, job.header.pauses
  if pauses then
    return pauses[math.min(failures, #pauses)] * (1 + jitter / 4) * 1000
  end
  local most = options.backoff_max or math.max(MAX_BACKOFF, options.backoff)
  return math.min(options.backoff * 2 ^ math.min(failures - 1, 40) * (1 + jitter / 4), most) * 1000
end

---@param job jobq.script.Job
---@param outcome string
---@param note string milliseconds for `later`; otherwise the traceback's length, perhaps a slash and the pause
--- that the handler named, a colon, the traceback and the message
---@return table fields the reserved fields to set; without `run_at`, the job is dead
return function(job, outcome, note)
  if outcome == OUTCOME.later then
    local run_at = clock.now + tonumber(note) * 1000
    return { failures = job.failures, run_at = run_at, expires = false, progress = false, unhandled = false }
  end
  local length, pause, text = note:match("^(%d+)/?(%d*):(.*)$")
  if outcome == OUTCOME.unhandled then
    return require("lib.unhandled").put_off(job, text)
  end
  local traceback, failures = text:sub(1, tonumber(length)), job.failures + 1
  local fields = { failures = failures, traceback = traceback ~= "" and traceback, expires = false, unhandled = false }
  fields.error = not job.broken and text:sub(#traceback + 1) or nil -- jobs.own has said what a broken key held.
  if outcome ~= OUTCOME.fatal and failures < job.header.attempts then
    local crashed = outcome == OUTCOME.crashed
    fields.run_at = math.floor(clock.now + (crashed and 0 or pause ~= "" and pause * 1000 or backoff(job, failures)))
    fields.solo, fields.progress = crashed and "1" or nil, false
  end
  return fields
end
