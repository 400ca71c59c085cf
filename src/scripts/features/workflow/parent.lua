-- Tells a parent how children have ended, and lets it go on after the last.
local awaits = require("features.workflow.awaits")
local protocol = require("jobq.protocol.workflow")
local resume = require("features.workflow.resume")

local parent = {}

--- The children's positions, the ending of each, and whether one of them cannot be retried because it has been undone.
---@alias jobq.script.News [string[], string[], boolean?]

---@param call jobq.script.Call
---@param family string
---@param news jobq.script.News
---@param sent_at number by the clock of the children's partition
function parent.tell(call, family, news, sent_at)
  local await = awaits.of_family(call, family)
  if not await then
    return
  end
  local state, was_over = await.state, protocol.is_over(await.state)
  local positions, endings, has_undone = unpack(news)
  if has_undone and not (state.partial or state.final) then -- A retry would run that child again.
    call:add_feature("undos")
    redis.call("HSET", await.held.key, "undone", "1")
  end
  awaits.hear(call, await, positions, endings, sent_at)
  if state.sealed and not was_over and protocol.is_over(state) then
    resume.job(call, await.held.id, await.held.token)
  end
end

return parent
