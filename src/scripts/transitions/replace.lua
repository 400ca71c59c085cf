-- Gives a waiting copy the arguments and options of a new request, for the options `replace` and `debounce`.
local arguments = require("store.arguments")
local delayed = require("store.delayed")
local followups = require("store.followups")
local header = require("store.header")
local jobs = require("store.jobs")
local move = require("transitions.move")
local notes = require("store.notes")
local requests = require("transitions.requests")
local waiting = require("store.waiting")

local replace = {}

--- Returns whether the copy has failed, and the new arguments are those that it failed with.
---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param request jobq.script.Request
---@return boolean
local function overwrite(call, copy, request)
  local failed_with = copy.failures > 0 and arguments.read(copy)
  local words = { "jobq:job", request.header.text, "jobq:at", copy.stamp or call.stamp }
  redis.call("HSET", copy.key, unpack(words)) -- This comes first, because a hash with no field would vanish.
  for _, field in ipairs(redis.call("HKEYS", copy.key)) do
    if arguments.is_argument(field) or field == "jobq:meta" then
      redis.call("HDEL", copy.key, field)
    end
  end
  requests.write_fields(request, copy.key, words)
  copy.header = request.header
  copy.raw = false
  return failed_with and arguments.are_equal(failed_with, arguments.read(copy))
end

--- Returns the start that a debounced request gives a copy.
---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param options jobq.script.Header
---@return number?
local function debounced_start(call, copy, options)
  if options.debounce then
    local since = tonumber(redis.call("HGET", copy.key, "jobq:since") or copy.stamp) or call.now
    return delayed.start_time(call, options, since)
  end
end

---@param call jobq.script.Call
---@param copy jobq.script.Job
---@param request jobq.script.Request
function replace.copy(call, copy, request)
  local options, is_followup = request.header, followups.is_followup(call, copy)
  local start = debounced_start(call, copy, options)
  -- A job that is past debounce_max keeps its place. Otherwise more requests would keep it at the back for ever.
  -- An untyped one may be under another key, or in the list many times.
  local moves = copy.header.tags == header.UNTYPED or start and math.max(start, copy.run_at or 0) > call.now
  if moves and not is_followup then
    move.copies(call, { copy }, { from = waiting.state_of(call, copy), to = "taken" })
  end

  local fields = {
    expires = options.expires and call.now + options.expires * 1000 or false,
    deadline = options.deadline and call.now + options.deadline * 1000 or false,
  }
  -- With equal arguments it keeps its attempts and its backoff, or equal requests would keep a failing job alive.
  local is_same_failure = overwrite(call, copy, request)
  if not is_same_failure then
    fields.failures, fields.error, fields.traceback, fields.reason = false, false, false, false
  end
  if moves and start and not (is_same_failure and start < (copy.run_at or 0)) then
    fields.run_at = start
    fields.reason = "debounce"
  end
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
