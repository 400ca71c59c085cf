-- For q:checkpoint. Returns "not_found" if there is no such job, "no_key", or {the token, the entry's number, its kind,
-- its value, this partition's address}.
local checkpoints = require("features.workflow.checkpoints")
local jobs = require("store.jobs")
local records = require("store.records")

---@param call jobq.script.Call
---@param id string
---@param key string
local function run(call, id, key)
  local live = jobs.live(call, id)
  local job = live and live.checkpoints and live or records.newest(call, id) -- A follow-up has no checkpoints.
  local held = job and checkpoints.read(call, job.checkpoints)
  local number, kind = checkpoints.find(held, key)
  if not (held and number) then
    return job and "no_key" or "not_found"
  end
  return { held.token, number + 0, kind, redis.call("HGET", held.key, "v" .. number), call:address() }
end

return { mode = "read", run = run }
