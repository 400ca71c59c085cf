-- Receipts for operations of several calls, on a queue's first partition.
local core = require("jobq.core")
local runtime = require("jobq.runtime")

local receipts = {}

local LIFE, POLL = 60, 0.02
local PENDING = "\193" -- MessagePack never uses this byte

---@param partitions jobq.Partitions
---@param token string
---@param expected string
---@param value string
local function store(partitions, token, expected, value)
  return partitions:call(nil, function(partition)
    return partition:request("receipt", { "form:" .. token, expected, value, LIFE * 1000 })
  end)
end

--- Runs `operation` unless that was done for this token within a minute, and returns its result either way.
---@param partitions jobq.Partitions
---@param token string
---@param operation fun(): table
---@return table? result
---@return string? message
---@return string? code
function receipts.once(partitions, token, operation)
  local claim, deadline = PENDING .. core.token(), partitions.router:deadline()
  repeat
    local stored, message, code = store(partitions, token, claim, claim)
    if not stored then
      return nil, message, code
    elseif stored == claim then
      local result = operation()
      store(partitions, token, claim, core.pack(result, "receipt")) -- If this fails, the claim still refuses a repeat.
      return result
    elseif stored:sub(1, 1) ~= PENDING then
      return (core.unpack(stored))
    end
    runtime.current().sleep(POLL)
  until core.now() >= deadline
  return nil, "this was sent before, and is still being done", "conflict"
end

---@param partitions jobq.Partitions
---@param token string
---@return table|false|nil result false if there is none
---@return string? message
---@return string? code
function receipts.read(partitions, token)
  local stored, message, code = partitions:call(nil, function(partition)
    return { slot = partition.slot, bytes = core.command({ "GET", partition.keys.receipt .. "form:" .. token }) }
  end)
  return stored and (core.unpack(stored) or false), message, code
end

return receipts
