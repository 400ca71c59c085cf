-- Logs what Redis has made of a worker's jobs, and tells the listeners.
local RESULT = require("jobq.protocol.letters").RESULT
local outcome = require("jobq.worker.outcome")

local events = {}

local EVENTS = { [RESULT.done] = "done", [RESULT.retried] = "retry", [RESULT.dead] = "dead" }
local PUT_OFF = "job %s of queue %s is put off, as others like it will be: %s"
local FAILURE = "job %s (%s) of queue %s %s attempt %d: %s"

---@class jobq.Event
---@field result string
---@field job table
---@field outcome jobq.Outcome

--- Warns of the jobs of a complete claim that came to nothing.
---@param log jobq.Log
---@param claim jobq.Claim
---@param results string
function events.warn_of_losses(log, claim, results)
  for position in results:gmatch("()" .. RESULT.lost) do
    log(
      "warn",
      "job %s of queue %s is lost: its details are gone; is Redis evicting keys?",
      claim.ids[position],
      claim.queue
    )
  end
  if results:find(RESULT.stale, 1, true) then
    log("warn", "the lease on queue %s was lost, so what this worker did meanwhile is discarded", claim.queue)
  end
end

---@param worker jobq.Worker
---@param event jobq.Event
function events.announce(worker, event)
  local job = event.job
  local message = event.outcome.message
  local name = EVENTS[event.result]
  if name == "dead" then
    worker._log("error", FAILURE, job.id, job.name, job.queue, "is dead after", job.attempt, message)
  elseif event.outcome.unhandled then
    worker._warn_rarely("unhandled", PUT_OFF, job.id, job.queue, message)
  elseif name == "retry" or event.result == RESULT.superseded and message then
    worker._log("warn", FAILURE, job.id, job.name, job.queue, "failed on", job.attempt, message)
  end
  for _, listener in ipairs(worker._listeners[name] or {}) do
    local ok, problem = pcall(listener, job, name ~= "done" and message or event.outcome.result)
    if not ok then
      worker._log("error", "a '%s' listener failed: %s", name, outcome.describe(problem))
    end
  end
end

return events
