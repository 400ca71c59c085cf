-- Returns {id, value} for those of some ids whose markers are endless, and belong to no live or dead copy. The import
-- of such a copy writes its marker again.
local dead = require("store.dead")
local jobs = require("store.jobs")
local marker = require("store.marker")
local options = require("jobq.protocol.options")

---@param job jobq.script.Job?
---@param value string
---@return any
local function brings_back(job, value)
  local header = job and job.stamp and not job.elsewhere and marker.value(job.stamp) == value and job.header
  return header and header.dedup == options.FOREVER and not (header.replace or header.debounce)
end

---@param call jobq.script.Call
---@param ... string
local function run(call, ...)
  local found = {}
  for _, id in ipairs({ ... }) do
    local key = call.keys.marker .. id
    local value = redis.call("PTTL", key) == -1 and marker.is_owned(call, id) and redis.call("GET", key)
    if value and not (brings_back(jobs.live(call, id), value) or brings_back(dead.get(call, id), value)) then
      found[#found + 1] = { id, value }
    end
  end
  return found
end

return { mode = "read", run = run }
