-- Jobs for display: every copy of an id, where q:get gives only the newest, and with their values verbatim.
local core = require("jobq.core")
local every_queue = require("jobq.queue.every")
local reads = require("jobq.storage.reads")
local record = require("jobq.storage.record")

local copies = { LIVE = { waiting = true, delayed = true, blocked = true, running = true } }

---@class jobq.Copy: jobq.Record
---@field stopping? boolean it was cancelled, and its handler has not returned yet

--- The newest first.
---@param queue jobq.Queue
---@param given string
---@return jobq.Copy[]?
---@return string? message
---@return string? code
function copies.of(queue, given)
  local id, message, code = core.check_id(given)
  if not id then
    return nil, message, code
  end
  local found = reads.copies({ queue._partitions }, id)
  local failure = found.failures[1]
  if failure then
    return nil, failure.message, failure.code
  end
  return found[1] and found[1].value or {}
end

--- The copies in each queue that has any.
---@param client jobq.Client
---@param given string
---@return jobq.Survey?
---@return string? message
---@return string? code
function copies.search(client, given)
  local id, message, code = core.check_id(given)
  if not id then
    return nil, message, code
  end
  return every_queue(client, reads.copies, id)
end

--- One page, as q:list gives it.
---@param queue jobq.Queue
---@param state string
---@param cursor? string
---@param limit integer
---@return {jobs: jobq.Record[], cursor?: string}?
---@return string? message
---@return string? code
function copies.page(queue, state, cursor, limit)
  return reads.page(queue._partitions, state, cursor, limit, record.verbatim)
end

return copies
