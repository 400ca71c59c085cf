-- Returns {record, 1 if it was cancelled and still runs} for each copy of an id, the newest first.
local dead = require("store.dead")
local followups = require("store.followups")
local jobs = require("store.jobs")
local kept = require("store.kept")
local records = require("store.records")
local running = require("store.running")

---@param call jobq.script.Call
---@param id string
local function run(call, id)
  local copies, live = {}, jobs.live(call, id)
  local stopping = live and running.is_cancelled(call, id) and live
  local function add(job, state)
    if job and state and not job.elsewhere then
      copies[#copies + 1] = { records.of(call, job, state), job == stopping and 1 or 0 }
    end
  end
  local followup, finished = followups.get(call, id), kept.read(call, id)
  add(followup, followup and records.waiting_state(call, followup))
  add(live, live and records.live_state(call, live))
  -- A cancel writes the kept record at once, although that copy is still running.
  if finished and not (stopping and finished.stamp == stopping.stamp) then
    add(finished, finished.state)
  end
  add(dead.get(call, id), "dead")
  return copies
end

return { mode = "read", run = run }
