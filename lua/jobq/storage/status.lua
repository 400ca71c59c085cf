-- What the enqueue script's letters mean to the caller.
local STATUS = require("jobq.protocol.letters").STATUS
local core = require("jobq.core")
local log = require("jobq.util.log")

local status =
  { ACCEPTED = { [STATUS.queued] = "queued", [STATUS.duplicate] = "duplicate", [STATUS.replaced] = "replaced" } }

local REFUSALS = {
  [STATUS.conflict] = {
    "the id '%s' is in use by a job with another name or group, or in another queue than '%s'",
    "conflict",
  },
  [STATUS.full] = { "the job '%s' was refused: queue '%s' has reached its max_waiting", "queue_full" },
  [STATUS.group_full] = {
    "the job '%s' was refused: its group in queue '%s' has reached its max_waiting",
    "queue_full",
  },
  [STATUS.wrong_type] = { "WRONGTYPE the details key of the job '%s' in queue '%s' is not a hash", "redis" },
}

--- The script's reply is empty when every job was queued.
---@param letters string
---@param position integer
---@return string
function status.letter(letters, position)
  return letters == "" and STATUS.queued or letters:sub(position, position)
end

local NO_IDS = {}

--- Returns, by position, the ids of the jobs that got another than their own. They follow the letters and a space.
---@param reply string
---@return table<integer, string>
function status.other_ids(reply)
  local space = reply:find(" ", 1, true)
  return space and core.unpack(reply:sub(space + 1)) or NO_IDS
end

---@param letter string
---@param id string
---@param queue string
---@return string message
---@return string code
function status.refusal(letter, id, queue)
  local refusal = REFUSALS[letter]
  return refusal[1]:format(log.printable(id), queue), refusal[2]
end

return status
