-- Gives a waiting copy the arguments and options of a new request, for the options `replace` and `debounce`.
local FOREIGN = require("lib.header").FOREIGN
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local keys = require("lib.partition").keys
local waiting = require("lib.waiting")

--- Returns whether the copy has failed, and the new arguments are those that it failed with.
---@param copy jobq.script.Job
---@param request jobq.script.Request
---@return boolean
local function overwrite(copy, request)
  local same = copy.failures > 0 and jobs.comparer(copy)
  local words = { "jobq:job", request.template[1], "jobq:at", copy.stamp or clock.stamp }
  redis.call("HSET", copy.key, unpack(words)) -- This comes first, because a hash with no field would vanish.
  for _, field in ipairs(redis.call("HKEYS", copy.key)) do
    if jobs.is_given(field) then
      redis.call("HDEL", copy.key, field)
    end
  end
  for i = 2, #request.template do
    words[2 * i + 1], words[2 * i + 2] = request.template[i], request.values[request.first + i - 2]
  end
  require("lib.variadic")("HSET", copy.key, words)
  copy.header, copy.raw = request.header, false
  return same and same(copy)
end

---@param copy jobq.script.Job
---@param request jobq.script.Request
return function(copy, request)
  local header = request.header
  local is_followup, foreign = copy.key == keys.followup .. copy.id, copy.raw or copy.header.tags == FOREIGN
  local since = header.debounce and (tonumber(redis.call("HGET", copy.key, "jobq:since") or copy.stamp) or clock.now)
  local start = since and require("lib.start_time")(header, since)
  -- A job that is past debounce_max keeps its place. Otherwise more requests would keep it at the back for ever.
  local moves = foreign or start and math.max(start, copy.run_at or 0) > clock.now
  if moves and not is_followup then
    waiting.remove(copy)
  end
  local fields = { expires = header.expires and clock.now + header.expires * 1000 or false }
  fields.deadline = header.deadline and clock.now + header.deadline * 1000 or false
  fields.run_at = moves and start or nil
  if overwrite(copy, request) then -- It keeps its attempts, or equal requests would keep a failing job alive.
    fields.run_at = fields.run_at and math.max(fields.run_at, copy.run_at or 0)
  else
    fields.failures, fields.error, fields.traceback = false, false, false
  end
  jobs.set(copy, fields)

  if is_followup then
    require("lib.followups").add(copy)
  elseif moves then
    if copy.key ~= keys.details .. copy.id then
      jobs.make_live(copy)
    end
    waiting.add({ copy }, "back")
  else
    waiting.update(copy)
  end
end
