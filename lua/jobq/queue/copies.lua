-- Every copy of an id, where q:get gives only the newest. They are for display, so their values are verbatim.
local core = require("jobq.core")
local record = require("jobq.queue.record")
local story = require("jobq.queue.story")
local survey = require("jobq.storage.survey")

local copies = { LIVE = { waiting = true, delayed = true, blocked = true, running = true } }

---@class jobq.Copy: jobq.Record
---@field log jobq.LogLine[]
---@field _token? string that of its checkpoints
---@field stopping? boolean it was cancelled, and its handler has not returned yet

--- A job's group can put it on any partition, so each is asked.
---@param id string
---@return jobq.Question
function copies.question_for(id)
  local function needs(keys)
    return { keys.details .. id, keys.adopted .. id, keys.followup .. id, keys.finished .. id, keys.dead_job .. id }
  end
  return { script = "copies", words = { id }, needs = needs }
end

---@param replies table[] each with one partition's copies, the newest first
---@return jobq.Copy[]? copies nil if there are none
function copies.from_replies(replies)
  local found = {}
  for _, entries in ipairs(replies) do
    local is_newer
    for i, entry in ipairs(entries) do
      local copy = record.verbatim(entry[1]) --[[@as jobq.Copy]]
      copy.stopping = entry[2] == 1
      local fields = record.fields(entry[1][3])
      copy.log = story.read_log(fields["jobq:log"])
      copy._token = fields["jobq:memory"]
      if i == 1 then
        is_newer = found[1] and (copy.enqueued_at or 0) > (found[1].enqueued_at or 0)
      end
      table.insert(found, is_newer and i or #found + 1, copy)
    end
  end
  return found[1] and found
end

--- The newest first.
---@param queue {_partitions: jobq.Partitions}
---@param given string
---@return jobq.Copy[]?
---@return string? message
---@return string? code
function copies.of(queue, given)
  local id, message, code = core.check_id(given)
  if not id then
    return nil, message, code
  end
  local found = survey.ask({ queue._partitions }, copies.question_for(id), copies.from_replies)
  local failure = found.failures[1]
  if failure then
    return nil, failure.message, failure.code
  end
  return found[1] and found[1].value or {}
end

return copies
