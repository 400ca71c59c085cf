-- Gives a waiting copy the arguments and options of a new request, for the options `replace` and `debounce`.
local arguments = require("store.arguments")
local commands = require("store.commands")
local delayed = require("store.delayed")
local followups = require("store.followups")
local header = require("store.header")
local jobs = require("store.jobs")
local move = require("transitions.move")
local notes = require("store.notes")
local requests = require("transitions.requests")
local waiting = require("store.waiting")

local replace = {}

-- These are the waits that a run has caused, and all else that runs leave on a job.
local IS_AFTER_A_RUN = { backoff = true, later = true, unhandled = true, suspect = true }
local LEFT_BY_RUNS = { "failures", "error", "traceback", "progress", "unhandled", "alone", "suspects" }

---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param request jobq.script.Request
---@param before jobq.script.Arguments
local function overwrite(call, copy, request, before)
  local words, outdated = { "jobq:job", request.header.text, "jobq:at", copy.stamp or call.stamp }, { "jobq:meta" }
  for field in pairs(before.values) do
    outdated[#outdated + 1] = field
  end
  redis.call("HSET", copy.key, unpack(words)) -- This comes first, because a hash with no field would vanish.
  commands.variadic("HDEL", copy.key, outdated)
  requests.write_fields(request, copy.key, words)
  copy.header = request.header
  copy.raw = false
end

--- Returns the start that a request asks for, if it asks for one.
---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param options jobq.script.Header
---@return number?
local function asked_start(call, copy, options)
  if options.debounce or options.delay or options.at then
    local since = tonumber(redis.call("HGET", copy.key, "jobq:since") or copy.stamp) or call.now
    return delayed.start_time(call, options, since) or call.now
  end
end

--- Returns a copy's new start, or nil if that stays. With equal arguments it keeps its backoff, or equal requests would
--- use up a failing job's attempts at once. With other arguments it is a fresh job, which no run has put off.
---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param options jobq.script.Header
---@return number?
local function new_start(call, copy, options)
  local start, reason = asked_start(call, copy, options), redis.call("HGET", copy.key, "jobq:reason")
  if copy.is_fresh then
    return start or IS_AFTER_A_RUN[reason] and call.now or nil
  elseif reason == "backoff" and start and start < (copy.run_at or 0) then
    return nil
  end
  return start
end

---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param request jobq.script.Request
function replace.copy(call, copy, request)
  local options, is_followup, before = request.header, followups.is_followup(call, copy), arguments.read(copy)
  copy.is_fresh = not arguments.are_equal(before, arguments.of_request(request))
  local start = new_start(call, copy, options)
  -- A job that is due, and stays so, keeps its place. Otherwise more requests would keep it at the back for ever.
  -- An untyped one may be under another key, or in the list many times.
  local moves = copy.header.tags == header.UNTYPED or start and math.max(start, copy.run_at or 0) > call.now
  if moves and not is_followup then
    move.copies(call, { copy }, { from = waiting.state_of(call, copy), to = "taken" })
  end

  local fields = {
    expires = options.expires and call.now + options.expires * 1000 or false,
    deadline = options.deadline and call.now + options.deadline * 1000 or false,
  }
  if copy.is_fresh then
    fields.replaced = call:unique_time()
    for _, name in ipairs(LEFT_BY_RUNS) do
      fields[name] = false
    end
  end
  if start then
    fields.run_at = moves and start or nil
    fields.timed = not options.at and call.now
    fields.reason = options.debounce and "debounce" or false
  end
  overwrite(call, copy, request, before)
  jobs.set(call, copy, fields)

  if is_followup then
    move.copies(call, { copy }, { from = "followup", to = "followup" })
  elseif moves then
    jobs.make_live(call, copy)
    move.to_waiting(call, { copy }, "taken")
  else
    notes.update(call, copy)
  end
end

return replace
