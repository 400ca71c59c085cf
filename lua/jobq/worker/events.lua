-- Logs what Redis has made of a worker's jobs, and tells the listeners.
local RESULT = require("jobq.protocol.letters").RESULT
local core = require("jobq.core")
local outcome = require("jobq.worker.outcome")

local events = {}

local EVENTS = { [RESULT.done] = "done", [RESULT.retried] = "retry", [RESULT.dead] = "dead" }
local UNHANDLED_INTERVAL = 60
local FAILURE = "job %s (%s) of queue %s %s attempt %d: %s"

---@class jobq.Event
---@field result string
---@field job table
---@field outcome jobq.Outcome

--- Adds the events that a claim's results call for.
---@param claim jobq.Claim
---@param results string
---@param found jobq.Event[]
function events.collect(claim, results, found)
  for position = 1, claim.outcomes and #results or 0 do
    local event = claim.outcomes[position] --[[@as jobq.Event?]]
    if event and results:sub(position, position) ~= RESULT.open then
      found[#found + 1], event.result, claim.outcomes[position] = event, results:sub(position, position), nil
    end
  end
end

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

--- A deploy can leave thousands of jobs without a handler, and each comes back often.
---@param worker jobq.Worker
---@param job table
---@param message string?
local function warn_of_unhandled(worker, job, message)
  if core.now() >= (worker._quiet_until or 0) then
    worker._quiet_until = core.now() + UNHANDLED_INTERVAL
    worker._log("warn", "job %s of queue %s is put off, as others like it will be: %s", job.id, job.queue, message)
  end
end

---@param worker jobq.Worker
---@param event jobq.Event
function events.announce(worker, event)
  local job, message, name = event.job, event.outcome.message, EVENTS[event.result]
  if name == "dead" then
    worker._log("error", FAILURE, job.id, job.name, job.queue, "is dead after", job.attempt, message)
  elseif event.outcome.unhandled then
    warn_of_unhandled(worker, job, message)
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
