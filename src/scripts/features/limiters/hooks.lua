-- On a partition, a job that waits for a limiter is blocked, and has a ticket.
local WAIT = require("jobq.protocol.letters").WAIT
local commands = require("store.commands")
local jobs = require("store.jobs")
local limited = require("features.limiters.limited")

---@type jobq.script.Hooks
local on = { fields = { ticket = "jobq:ticket", called = "jobq:called" } }

function on.check_keys(call)
  call.has_limited = commands.checked("ZCARD", limited.key(call)) > 0
  commands.checked("ZCARD", call.keys.blocked)
end

function on.suspend(call, job, kind, ticket)
  if kind ~= WAIT.limiter then
    return nil
  end
  local called = job.called
  jobs.set(call, job, { ticket = ticket, called = false })
  local token = limited.token_of(job)
  if token and token ~= called then
    limited.add(call, token .. job.id)
    call.has_limited = true
    return "limiter"
  end
end

function on.left(call, move)
  for i, id in ipairs(move.from == "blocked" and move.ids or {}) do
    local token = limited.token_of(move.jobs and move.jobs[i] or jobs.live(call, id))
    call.has_withdrawn = token and limited.withdraw(call, token .. id) or call.has_withdrawn
  end
end

--- A job that has to run again for any other reason goes to the back of the line then.
function on.entering(call, move)
  for _, job in ipairs(move.from == "taken" and move.jobs or {}) do
    if job.ticket and (move.to == "dead" or job.has_run and job.reason ~= "limiter") then
      jobs.set(call, job, { ticket = false })
    end
  end
end

--- Workers move a backlog from the list to a limiter's line as fast as it comes, so the list alone would never be full.
function on.count_backlog(call, count)
  return count + limited.count(call)
end

function on.is_backlog(call, job)
  return limited.has(call, job)
end

--- Its place in line belongs to its arguments, until a run of it ends.
function on.has_begun(_, job)
  return job.worker == nil and job.ticket
end

--- "posted" asks the client to tell the limiters, since the queue may have no worker.
function on.success(call)
  return call.has_withdrawn and "posted" or nil
end

function on.synced(call, _, reply)
  reply.limiters = call.has_limited and "waiting" or "used"
end

function on.fixed_keys(call, keys)
  keys[#keys + 1] = limited.key(call)
end

return on
