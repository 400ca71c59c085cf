-- Sending signals, which job:receive waits for.
local Relay = require("jobq.queue.relay")
local check = require("jobq.util.check")
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")

local signal = { methods = {} }

local OPTIONS = { ttl = check.seconds(0.001) }
local DEFAULT_TTL = 7 * 86400
local MAX_VALUE_BYTES = 1024 * 1024

--- Checks a signal without I/O.
---@param name any
---@param value any
---@param options any
---@return string[]? words its name, its value in MessagePack, and its life in milliseconds
---@return string? message
---@return string? code
function signal.encode(name, value, options)
  local ttl = check.options(options, OPTIONS).ttl or DEFAULT_TTL
  local checked, message, code = core.check_id(name, "signal's name")
  if not checked then
    return nil, message, code
  end
  local packed
  packed, message, code = core.pack(type(value) == "nil" or value, "the signal's value")
  if code == "too_big" and message:find("MiB") or packed and #packed > MAX_VALUE_BYTES then
    return nil, "the signal's value is larger than the limit of 1 MiB", "too_big"
  elseif not packed then
    return nil, message, code
  end
  return { checked, packed, ("%.0f"):format(ttl * 1000) }
end

---@param partitions jobq.Partitions
---@param name string
---@return boolean
local function is_awaited(partitions, name)
  for _, count in ipairs(partitions:each({ script = "signals", words = { "awaited", name } }) or {}) do
    if count > 0 then
      return true
    end
  end
  return false
end

---@param self jobq.Queue
---@param name string|integer
---@param value? any
---@param options? {ttl?: number}
---@return "sent"|"duplicate"|nil status
---@return string? message
---@return string? code
function signal.methods.signal(self, name, value, options)
  local partitions = self._partitions
  local words, message, code = signal.encode(name, value, options)
  if words then
    message, code = hash_tags.refusal(partitions, words[1], "the signal's name")
  end
  if code or not words then
    return nil, message, code
  end
  local call = { script = "signal", words = words, intent = "write", receipt = true, confirm = true } ---@type jobq.Call
  local status
  status, message, code = partitions:call(call)
  if code == "full" and is_awaited(partitions, words[1]) then
    call.script = "signal_awaited"
    status, message, code = partitions:call(call)
  end
  if status == "posted" then -- This reaches the other partitions. Workers take it to any further jobs.
    local relay = Relay.new(partitions.router, { once = true })
    relay:note(partitions.list[1])
    relay:turn()
    return "sent"
  elseif status then
    return status
  end
  return nil, message, code
end

return signal
