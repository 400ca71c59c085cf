-- Messages between a supervisor, its children and jobq reload. Each is a table with a `kind`.
local core = require("jobq.core")
local process = require("jobq.process")

local RETRY_AFTER = 0.01

---@class jobq.Inbox
---@field name string
---@field socket table
local Inbox = {}
Inbox.__index = Inbox

--- The inbox at which a supervisor takes requests.
---@param pid number
---@return string
function Inbox.name_of_supervisor(pid)
  return ("supervisor/%d"):format(pid)
end

---@param name? string by default one that nobody can guess, and so take first
---@return jobq.Inbox?
---@return string? problem
function Inbox.open(name)
  name = name or core.token()
  local socket, problem = process.inbox(name)
  return socket and setmetatable({ name = name, socket = socket }, Inbox), problem
end

--- Never waits.
---@param to string an inbox's name
---@param message table
---@return boolean? sent
---@return string? problem
---@return "full"? code
function Inbox:try_send(to, message)
  return self.socket:send(to, core.pack(message, "message"))
end

--- Waits for as long as the other inbox is full.
---@param to string
---@param message table
---@return boolean? sent
function Inbox:send(to, message)
  while true do
    local sent, _, code = self:try_send(to, message)
    if code ~= "full" then
      return sent
    end
    core.sleep(RETRY_AFTER)
  end
end

--- Whether another inbox exists, and so its process.
---@param name string
---@return boolean
function Inbox:reaches(name)
  local sent, _, code = self:try_send(name, { kind = "ping" })
  return sent or code == "full"
end

--- Iterates over the messages that have come from senders that `accept` agrees to. Nothing else is decoded.
---@param accept fun(pid: integer, is_own_user_or_root: boolean): any
---@return fun(): table?, integer? iterator gives each message and its sender
function Inbox:messages(accept)
  return function()
    for bytes, sender, is_own_user_or_root in self.socket.receive, self.socket do
      if accept(sender, is_own_user_or_root) then
        local ok, message = pcall(core.unpack, bytes)
        if ok and type(message) == "table" then
          return message, sender
        end
      end
    end
  end
end

return Inbox
