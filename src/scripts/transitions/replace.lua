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

local IS_GIVEN = { ["jobq:job"] = true, ["jobq:at"] = true, ["jobq:meta"] = true }

-- These are the waits that a run has caused, and all else that runs leave on a job.
local IS_AFTER_A_RUN = { backoff = true, later = true, unhandled = true, suspect = true }
local LEFT_BY_RUNS = {
  "failures",
  "error",
  "traceback",
  "progress",
  "unhandled",
  "alone",
  "suspects",
  "failed_step",
  "history",
  "log",
  "logged",
}

-- A copy with more arguments than this is too wide to look through. It keeps the fields below, and those of features.
local MAX_SEARCHED = 100
-- stylua: ignore
local LASTING = {
  "jobq:run_at", "jobq:rank", "jobq:since", "jobq:reason", "jobq:timed", "jobq:promoted", "jobq:started",
  "jobq:watched", "jobq:queue", "jobq:parent", "jobq:lineage",
}

--- Tells whether a request has a copy's arguments. It reads those only if they are as many as its own.
---@param copy jobq.script.Job
---@param request jobq.script.Request
---@return boolean
local function has_equal_arguments(copy, request)
  local types = copy.header.types
  return (types == header.UNTYPED or #types == #request.header.types)
    and arguments.are_equal(arguments.read(copy), arguments.of_request(request))
end

--- Returns the reserved fields that a copy may have, apart from those that a request gives.
---@param call jobq.script.Call
---@param copy jobq.script.Job
---@return string[]
local function reserved_fields(call, copy)
  local found = {}
  if #copy.header.types > MAX_SEARCHED then
    found = { unpack(LASTING) }
    for _, field in ipairs(call.hooks.job_fields and call.hooks.job_fields.fields or {}) do
      found[#found + 1] = field
    end
    return found
  end
  for _, field in ipairs(redis.call("HKEYS", copy.key)) do
    found[#found + 1] = not (arguments.is_argument(field) or IS_GIVEN[field]) and field or nil
  end
  return found
end

--- Removes a copy's hash, which takes no time however many arguments it has, and adds what lasts of it to a list.
---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param words string[] fields and values
local function clear(call, copy, words)
  local fields = reserved_fields(call, copy)
  for i, value in ipairs(commands.hmget(copy.key, fields)) do
    if value then
      words[#words + 1], words[#words + 2] = fields[i], value
    end
  end
  redis.call("UNLINK", copy.key)
end

---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param request jobq.script.Request
local function overwrite(call, copy, request)
  local words = { "jobq:job", request.header.text, "jobq:at", copy.stamp or call.stamp }
  if copy.is_fresh then
    clear(call, copy, words)
  else
    redis.call("HDEL", copy.key, "jobq:meta")
  end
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
  local options, is_followup = request.header, followups.is_followup(call, copy)
  copy.is_fresh = not has_equal_arguments(copy, request)
  local start = new_start(call, copy, options)
  -- A job that is due, and stays so, keeps its place. Otherwise more requests would keep it at the back for ever.
  -- An untyped one may be under another key, or in the list many times.
  local moves = copy.header.types == header.UNTYPED or start and math.max(start, copy.run_at or 0) > call.now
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
  call:notify("replacing", copy, request)
  overwrite(call, copy, request)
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
