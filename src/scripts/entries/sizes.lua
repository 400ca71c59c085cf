-- Returns {the bytes of its details, its name} for each id's live copy.
local jobs = require("store.jobs")

---@param call jobq.script.Call
---@param ... string ids
local function run(call, ...)
  local found = {}
  for i, id in ipairs({ ... }) do
    local job = jobs.live(call, id)
    found[i] = job and not job.broken and { (jobs.measure(job.key)), job.header.name } or { 0, "" }
  end
  return found
end

return { mode = "read", run = run }
