-- Following a job's state and progress.
local await_announcement = require("jobq.queue.announcement")
local by_id = require("jobq.queue.by_id")
local check = require("jobq.util.check")
local core = require("jobq.core")
local log = require("jobq.util.log")
local record = require("jobq.queue.record")
local runtime = require("jobq.runtime")

local TIMEOUT = check.seconds(0, math.huge)
local PAUSE_AFTER_FAILURE = 0.1
local FRESH = 0.1 -- A caller that has taken longer over a record may have missed an announcement.
local FINAL_READ = 0.5 -- how long the last read, after the deadline, may take

---@class jobq.Watcher
---@field queue jobq.Queue
---@field timeout number
---@field deadline number
---@field interest jobq.Interest
---@field partition jobq.Partition
---@field copy? string which copy of the id it is, once it has been seen
---@field job? jobq.Record as it was last read
---@field version? string changes with that record's state and progress
---@field shown? string the version that the caller has
---@field read_at number
---@field due? number when it stops being delayed, which nothing announces, by this process's clock
---@field is_over? boolean
local Watcher = {}
Watcher.__index = Watcher

--- Reads the record, and asks for its next change to be announced.
---@return true? ok
---@return string? message
---@return string? code
function Watcher:read()
  local partitions, id, asked = self.queue._partitions, self.interest.id, {}
  local deadline = self.copy
    and math.min(partitions.router:deadline(), math.max(self.deadline, core.now()) + FINAL_READ)
  local reply, message, code =
    partitions:call({ script = "observe", words = { id, self.copy }, id = id, deadline = deadline, asked = asked })
  if reply == "unkept" then
    local text = "the job '%s' has no option 'keep', so it leaves nothing to watch"
    return nil, text:format(log.printable(id)), "invalid"
  elseif code then
    return nil, message, code
  elseif type(reply) ~= "table" then
    return by_id.not_found(self.queue, "job", id)
  end
  local job = record.new(reply[1])
  self.job = job
  self.version = job.state .. " " .. job.attempt .. " " .. (record.fields(reply[1][3])["jobq:progress"] or "")
  self.partition = asked[#asked]
  self.interest.cursor = reply[2]
  self.copy = reply[3] or self.copy
  self.read_at = core.now()
  self.due = job.state == "delayed" and self.read_at + job.run_at - reply[4] / 1e6 or nil
  return true
end

--- Returns the record once it is not the one that the caller has.
---@return jobq.Record?
---@return string? message
---@return string? code
function Watcher:next()
  local may_wait = core.now() - self.read_at < FRESH
  while self.version == self.shown do
    if self.is_over or self.job.ended_at then
      return nil
    elseif self.read_at >= self.deadline then
      self.is_over = true
      return nil, ("the job '%s' has not ended within %g s"):format(log.printable(self.job.id), self.timeout), "timeout"
    elseif may_wait then
      local deadline = math.min(self.deadline, self.due or math.huge)
      self.interest.heard = await_announcement(self.queue._partitions.router, self.partition, self.interest, deadline)
    end
    local ok, message, code = self:read()
    if code == "unavailable" and core.now() < self.deadline then -- An outage in the middle does not end it.
      runtime.current().sleep(PAUSE_AFTER_FAILURE)
    elseif not ok then
      self.is_over = true
      return nil, message, code
    end
    may_wait = ok == true
  end
  self.shown = self.version
  return self.job
end

---@param self jobq.Queue
---@param given string|integer
---@param timeout number
---@return (fun(): jobq.Record?, string?, string?)? iterator
---@return string? message
---@return string? code
local function watch(self, given, timeout)
  local deadline = core.now() + check.value(timeout, TIMEOUT, "the timeout")
  local id, message, code = core.check_id(given)
  local watcher =
    setmetatable({ queue = self, timeout = timeout, deadline = deadline, interest = { id = id } }, Watcher)
  if id then
    message, code = select(2, watcher:read())
  end
  if code then
    return nil, message, code
  end
  return function()
    return watcher:next()
  end
end

return { methods = { watch = watch } }
