-- How an idle worker hears of work: a connection with a blocking command waiting on it. The worker waits by its own
-- clock, since Redis's timeouts land on a 100 ms tick.
local core = require("jobq.core")

local BLOCK = 5
local MAX_KEYS = 3000 -- Some servers take fewer than 4,000 words in a command.
local PAUSE_AFTER_FAILURE = 1 -- The regular syncs find the work meanwhile.

---@class jobq.Wakeup
---@field router jobq.Router
---@field sources jobq.Source[] those that it listens for
---@field foreign? boolean it watches for other programs' pushes, rather than taking wake-ups
---@field connection? jobq.Connection
---@field replies? jobq.Replies so far, while the command is waiting
---@field overdue number when to give up on the answer, or to try again after a failure
---@field node? string
---@field stop_reading? fun() ends the task in which a concurrent driver reads it
local Wakeup = {}
Wakeup.__index = Wakeup

--- One BLPOP can wait on all partitions, except on a cluster, where it takes the keys of one slot.
---@param router jobq.Router
---@param sources jobq.Source[]
---@return jobq.Wakeup[]
function Wakeup.all(router, sources)
  local wakeups, by_slot = {}, {}
  for _, source in ipairs(sources) do
    local slot = router.config.cluster and source.partition.slot or 0
    if not by_slot[slot] or #by_slot[slot].sources == MAX_KEYS then
      by_slot[slot] = setmetatable({ router = router, sources = {}, overdue = 0 }, Wakeup)
      wakeups[#wakeups + 1] = by_slot[slot]
    end
    table.insert(by_slot[slot].sources, source)
    wakeups[#wakeups + 1] = setmetatable({ router = router, sources = { source }, foreign = true, overdue = 0 }, Wakeup)
  end
  return wakeups
end

---@param replies jobq.Replies?
function Wakeup:expect(replies)
  self.replies = replies
  if self.foreign then
    return
  end
  for _, source in ipairs(self.sources) do
    source:set_listening(replies ~= nil)
  end
end

---@param pause? number
function Wakeup:disconnect(pause)
  if self.connection then
    self.connection:close()
  end
  self.connection = nil
  self.overdue = core.now() + (pause or 0)
  self:expect(nil)
end

---@param stop_reading fun()? is called when it is next closed
function Wakeup:set_reader(stop_reading)
  self.stop_reading = stop_reading
end

---@param pause? number
function Wakeup:close(pause)
  local stop_reading = self.stop_reading
  if stop_reading then
    self.stop_reading = nil
    stop_reading()
  end
  self:disconnect(pause)
end

--- Closes a connection that may have taken a wake-up which nobody will read, and has its sources look for themselves.
function Wakeup:abandon()
  if self.replies then
    for _, source in ipairs(self.sources) do
      source:sync_by(core.now())
    end
  end
  self:close()
end

---@return (string|number)[]
function Wakeup:command()
  local first = self.sources[1]
  if self.foreign then
    return { "BLMOVE", first.watch, first.watch, "LEFT", "LEFT", BLOCK }
  end
  local words = { "BLPOP" }
  for _, source in ipairs(self.sources) do
    words[#words + 1] = source.partition.keys.wake
  end
  words[#words + 1] = first.partition.keys.unblock .. first.identity.worker
  words[#words + 1] = tostring(BLOCK)
  return words
end

---@return jobq.Node? node that of the last sync of a source that it can listen for
function Wakeup:find_node()
  for _, source in ipairs(self.sources) do
    if source.node and not source.failing_since and (source.watch or not self.foreign) then
      return source.node
    end
  end
end

--- Makes sure that the command is waiting. Returns whether it was sent now.
---@return boolean
function Wakeup:arm()
  local router = self.router
  local now = core.now()
  local node = self:find_node()
  local name = node and node.name
  local has_moved = (self.connection or node) and self.node ~= name
  if has_moved or self.replies and now > self.overdue then
    self.node = name
    self:close()
  end
  local is_pausing = not self.connection and core.now() < self.overdue
  if not node or self.replies or is_pausing then
    return false
  end
  self.connection = self.connection or router:endpoint(node, "wakeup"):connect(router:deadline())
  if not (self.connection and self.connection:send(core.command(self:command()), router:deadline())) then
    self:close(PAUSE_AFTER_FAILURE)
    return false
  end
  self.overdue = now + BLOCK + router.config.timeout
  self:expect({})
  return true
end

--- Takes in what has arrived by a deadline. A partition that is named in it gets a sync.
---@param deadline number
function Wakeup:read(deadline)
  local connection, replies = assert(self.connection), assert(self.replies)
  local bytes, problem = connection.socket:receive(deadline)
  local count = bytes and connection.reader:feed(bytes, replies)
  if count == 0 or problem == "timeout" then
    return
  elseif count == 1 and not replies.errors then
    self:expect(nil)
  else
    self:disconnect(PAUSE_AFTER_FAILURE)
  end
  if replies[1] == false then -- The command has timed out.
    return
  end
  local key = type(replies[1]) == "table" and replies[1][1]
  local promised = (key or self.foreign) and math.huge or 0
  for _, source in ipairs(self.sources) do
    if not source.failing_since and (not key or key == source.partition.keys.wake) then
      source:wake(promised)
    end
  end
end

return Wakeup
