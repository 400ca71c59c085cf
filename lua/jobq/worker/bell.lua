-- How an idle worker hears of work. Each partition has a connection with a blocking command waiting on it. The worker
-- waits on all of them at once and by its own clock, since Redis's timeouts land on a 100 ms tick.
local core = require("jobq.core")

local BLOCK = 5
local PAUSE_AFTER_FAILURE = 1 -- a step every second finds the work meanwhile

---@class jobq.Bell
---@field post jobq.Desk
---@field command string
---@field wakes boolean it takes wake-ups, which are then lost to other workers
---@field connection? jobq.Connection
---@field replies? jobq.Replies so far, while the command is waiting
---@field overdue number when to give up on the answer, or to try again after a failure
---@field node? string
local Bell = {}
Bell.__index = Bell

---@param post jobq.Desk
---@return jobq.Bell wake
---@return jobq.Bell peek for foreign ids, which come with no signal but their RPUSH
function Bell.pair(post)
  local keys = post.partition.keys
  local wake = core.command({ "BLPOP", keys.wake, keys.unblock .. post.worker, BLOCK })
  local peek = core.command({ "BLMOVE", keys.queue, keys.queue, "LEFT", "LEFT", BLOCK })
  return setmetatable({ post = post, command = wake, wakes = true, overdue = 0 }, Bell),
    setmetatable({ post = post, command = peek, wakes = false, overdue = 0 }, Bell)
end

---@param replies jobq.Replies?
function Bell:expect(replies)
  self.replies = replies
  if self.wakes then
    self.post.hold:blocked(self.post.number, replies ~= nil)
  end
end

---@param pause? number
function Bell:close(pause)
  if self.connection then
    self.connection:close()
  end
  self.connection, self.overdue = nil, core.now() + (pause or 0)
  self:expect(nil)
end

--- Makes sure that the command is waiting, on the node of the last step.
---@param router jobq.Router
function Bell:arm(router)
  local node, now = assert(self.post.node), core.now()
  if self.node ~= node.name or self.replies and now > self.overdue then
    self.node = node.name
    self:close()
  end
  if self.replies or not self.connection and core.now() < self.overdue then
    return
  end
  self.connection = self.connection or router:endpoint(node, "bell"):connect(router:deadline())
  if self.connection and self.connection:send(self.command, router:deadline()) then
    self.overdue = now + BLOCK + router.config.timeout
    self:expect({})
  else
    self:close(PAUSE_AFTER_FAILURE)
  end
end

function Bell:read()
  local connection, replies = assert(self.connection), assert(self.replies)
  local bytes, problem = connection.socket:receive(0)
  local count = bytes and connection.reader:feed(bytes, replies)
  if count == 0 or problem == "timeout" then
    return
  elseif count == 1 and not replies.errors then
    self:expect(nil)
  else
    self:close(PAUSE_AFTER_FAILURE)
  end
  if replies[1] ~= false and not self.post.failing_since then
    self.post.due = 0
  end
end

--- Waits until a bell rings, or until `deadline`. A bell that has rung makes its post due.
---@param bells jobq.Bell[]
---@param deadline number
function Bell.wait(bells, deadline)
  local waiting, sockets = {}, {}
  for _, bell in ipairs(bells) do
    if bell.replies then
      waiting[#waiting + 1], sockets[#sockets + 1] = bell, bell.connection.socket
    end
  end
  if sockets[1] or deadline > 0 then
    for _, position in ipairs(core.readable(sockets, deadline)) do
      waiting[position]:read()
    end
  end
end

return Bell
