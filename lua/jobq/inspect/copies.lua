-- Jobs for display: every copy of an id, where q:get gives only the newest, and with their values verbatim.
local core = require("jobq.core")
local every_queue = require("jobq.client.every_queue")
local list = require("jobq.queue.list")
local list_children = require("jobq.queue.list_children")
local of_id = require("jobq.queue.copies")
local record = require("jobq.queue.record")
local story = require("jobq.queue.story")

local copies = {
  STATES = list.STATES,
  LIVE = of_id.LIVE,
  of = of_id.of,
  log = story.fetch_log,
  unfinished_children = list_children.unfinished,
}

--- The copies in each queue that has any.
---@param client jobq.Client
---@param given string
---@return jobq.Answers?
---@return string? message
---@return string? code
function copies.search(client, given)
  local id, message, code = core.check_id(given)
  if not id then
    return nil, message, code
  end
  return every_queue(client, of_id.question_for(id), of_id.from_replies)
end

--- Tells whether a copy is the one that has made a child or an undo.
---@param job jobq.Copy
---@param id string
---@return boolean
function copies.is_parent_of(job, id)
  return job._token ~= nil and id:find(":" .. job._token, 1, true) ~= nil
end

--- One page, as q:list gives it.
---@param queue jobq.Queue
---@param state string
---@param cursor? string
---@param limit integer
---@return jobq.Record[]? jobs
---@return string? cursor_or_message
---@return string? code
function copies.page(queue, state, cursor, limit)
  return list.page(queue._partitions, { state = state, cursor = cursor, limit = limit, to_record = record.verbatim })
end

return copies
