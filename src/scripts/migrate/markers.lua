-- Older releases removed a job's endless marker when it died.
local dead = require("store.dead")
local jobs = require("store.jobs")
local marker = require("store.marker")
local options = require("jobq.protocol.options")

local markers = {}

local STEP = 500

---@param call jobq.script.Call
---@param cursor string
---@return string? cursor
function markers.restore(call, cursor)
  local items, following = dead.page(call, cursor, STEP)
  for _, item in ipairs(items) do
    local job = item.job()
    local header = job and job.stamp and job.header
    if job and header and header.dedup == options.FOREVER and not (header.replace or header.debounce) then
      marker.take(call, job.id, marker.value(job.stamp), marker.ENDLESS)
      jobs.set(call, job, { started = "1" })
    end
  end
  return following ~= "" and following or nil
end

return markers
