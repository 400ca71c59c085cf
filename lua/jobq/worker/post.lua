-- A worker's presence on one partition: how it calls the step script there, and how that is going.
-- The worker's thread and the heartbeat each have their own.
local core = require("jobq.core")

local FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1

---@class jobq.Post
---@field number integer among the hold's list
---@field partition jobq.Partition
---@field hold table
---@field worker string
---@field lease number
---@field due number when to step next
---@field failing_since? number
---@field failed_at number
local Post = {}
Post.__index = Post

---@param number integer
---@param partition jobq.Partition
---@param hold table
---@param worker string
---@param lease number
---@return jobq.Post
function Post.new(number, partition, hold, worker, lease)
  local self = { number = number, partition = partition, hold = hold, worker = worker, lease = lease, due = 0 }
  self.failed_at = -math.huge
  return setmetatable(self, Post)
end

---@class jobq.Step: jobq.Request
---@field reported integer[] the numbers of the claims in its report
---@field number integer of the claim that it asks for

---@param want integer jobs to fetch
---@param flags? string
---@param timings? string
---@return jobq.Step
function Post:step(want, flags, timings)
  local report, reported = self.hold:report(self.number)
  local number = want > 0 and self.hold:issue() or 0
  -- A worker that was cut off cannot tell whether the others were too, until they have had a lease to come back in.
  flags = (core.now() - self.failed_at > self.lease and "r" or "") .. (flags or "")
  local words = { self.worker, math.ceil(self.lease * 1000), flags, want, number, timings or "" }
  local step = self.partition:request("step", words, report) --[[@as jobq.Step]]
  step.once, step.reported, step.number = true, reported, number
  return step
end

---@param step jobq.Step
---@param reply table
function Post:succeed(step, reply)
  for i, number in ipairs(step.reported) do
    self.hold:confirm(number, reply[6][i])
  end
  self.failing_since = nil
end

--- The pause grows with the time that it has been failing for.
function Post:fail()
  local now = core.now()
  self.failed_at, self.failing_since = now, self.failing_since or now
  self.due = now + math.min(FIRST_PAUSE + (now - self.failing_since) / 2, LONGEST_PAUSE, self.lease / 10)
end

return Post
