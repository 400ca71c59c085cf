-- Does an operation of several calls once, however often a form asks for it. Its receipt is on the first partition.
local core = require("jobq.core")
local runtime = require("jobq.runtime")

local receipts = {}

local LIFE, POLL = 60, 0.02
local PENDING = "\193" -- MessagePack never uses this byte

---@param queue jobq.Queue
---@param token string
---@param expected string
---@param value string
local function store(queue, token, expected, value)
  return queue._partitions:call({ script = "receipt", words = { "form:" .. token, expected, value, LIFE * 1000 } })
end

--- Runs `operation` unless that was done for this token within a minute, and returns its result either way.
---@param queue jobq.Queue
---@param token string
---@param operation fun(): table
---@return table? result
---@return string? message
---@return string? code
function receipts.once(queue, token, operation)
  local claim = PENDING .. core.token()
  local deadline = queue._partitions.router:deadline()
  repeat
    local stored, message, code = store(queue, token, claim, claim)
    if not stored then
      return nil, message, code
    elseif stored == claim then
      local result = operation()
      store(queue, token, claim, core.pack(result, "receipt")) -- If this fails, the claim still refuses a repeat.
      return result
    elseif stored:sub(1, 1) ~= PENDING then
      return (core.unpack(stored))
    end
    runtime.current().sleep(POLL)
  until core.now() >= deadline
  return nil, "this was sent before, and is still being done", "conflict"
end

---@param queue jobq.Queue
---@param token string
---@return table|false|nil result false if there is none
---@return string? message
---@return string? code
function receipts.read(queue, token)
  local first = queue._partitions.list[1]
  local bytes = core.command({ "GET", first.keys.receipt .. "form:" .. token })
  local stored, message, code = queue._partitions.router:call({ slot = first.slot, bytes = bytes })
  if not stored then
    return stored, message, code
  end
  return core.unpack(stored) or false
end

return receipts
