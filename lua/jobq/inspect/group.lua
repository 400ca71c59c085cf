-- What the tools show of groups, beyond the API.
local api = require("jobq.queue.group")
local list = require("jobq.queue.list")
local record = require("jobq.queue.record")
local settings = require("jobq.inspect.settings")

local group = { find = api.find }

--- A group's state, with its overrides as `configure` takes them.
---@param of jobq.Group
---@return jobq.GroupState?
---@return string? message
---@return string? code
function group.state(of)
  local state, message, code = api.state(of)
  if not state then
    return nil, message, code
  end
  state.own.rate = settings.join_rate(state.own.rate, state.own.per)
  state.own.per = nil
  return state
end

--- One page of a group's jobs in one state. With `verbatim` they are for display only.
---@param of jobq.Group
---@param page {state: "waiting"|"delayed"|"blocked"|"all", cursor?: string, limit: integer, verbatim?: boolean}
function group.page(of, page)
  return list.page(of._partitions, {
    state = page.state,
    group = of.name,
    cursor = page.cursor,
    limit = page.limit,
    to_record = page.verbatim and record.verbatim or record.new,
  })
end

return group
