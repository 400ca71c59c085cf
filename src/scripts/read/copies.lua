-- ARGV: schema, id. Returns {record, 1 if it was cancelled and still runs} for each copy of the id, the newest first.
local jobs = require("lib.jobs")
local keys = require("lib.partition").keys
local records = require("lib.records")
local running = require("lib.running")

local id, copies = ARGV[2], {}

require("lib.script").open()
local live = jobs.live(id)
local is_stopping = live and running.is_cancelled(id)

---@param job jobq.script.Job?
---@param state? string
local function add(job, state)
  if job and state and not job.elsewhere then
    copies[#copies + 1] = { records.of(job, state), job == live and is_stopping and 1 or 0 }
  end
end

require("lib.dead").prune()
local followup, finished = require("lib.followups").get(id), jobs.read(id, keys.finished .. id)
add(followup, followup and records.waiting_state(followup))
add(live, live and (running.holder(id) and "running" or records.waiting_state(live)))
-- A cancel writes the kept record at once, although that copy is still running.
if finished and not (live and is_stopping and finished.stamp == live.stamp) then
  add(finished, finished.state)
end
add(jobs.read(id, keys.dead_job .. id), "dead")
return copies
