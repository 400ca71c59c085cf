-- Takes a receive as far as it can go now. It is registered first, so a signal that the look after that misses will be
-- delivered to it. src/scripts/features/workflow/receives.lua is the other side.
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local protocol = require("jobq.protocol.workflow")

--- Returns {name, time, value} of the earliest signal that a receive can have, or false.
---@param partitions jobq.Partitions
---@param state jobq.Receive
local function look(partitions, state)
  local words = { "first", ("%.0f"):format(state.began), state.deadline and ("%.0f"):format(state.deadline) or "" }
  return partitions:call({ script = "signals", words = table.move(state.names, 1, #state.names, 4, words) })
end

---@param checkpoints jobq.Checkpoints
---@param partitions jobq.Partitions of the job's queue
---@param wait jobq.SignalWait
---@return jobq.Receive? state unless that is final, the job has to wait
---@return string? message
---@return string? code
return function(checkpoints, partitions, wait)
  for _, name in ipairs(wait.names) do
    local message, code = hash_tags.refusal(partitions, name, "the signal's name")
    if code then
      return nil, message, code == "invalid" and "fatal" or code
    end
  end
  local request = { kind = protocol.KIND.receive, key = wait.key, names = wait.names }
  request.timeout = wait.timeout and math.ceil(wait.timeout * 1000)
  local reply, message, code = checkpoints:remember(request, "")
  if not reply then
    return nil, message, code
  end
  local state, found = core.unpack(reply[2]), nil ---@type jobq.Receive, any
  if not state.final then
    found, message, code = look(partitions, state)
  end
  if code then
    return nil, message, code
  elseif state.final or not (found or state.heard or (state.deadline or math.huge) <= reply[3]) then
    return state
  end
  request.settles = true
  request.found = found and { name = found[1], at = found[2] } or nil
  reply, message, code = checkpoints:remember(request, found and found[3] or "")
  return reply and core.unpack(reply[2]), message, code
end
