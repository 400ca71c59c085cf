-- A worker's main loop, for as long as its queues keep their partitions.
local Bell = require("jobq.worker.bell")
local Desk = require("jobq.worker.desk")
local Health = require("jobq.worker.health")
local Rota = require("jobq.worker.rota")
local core = require("jobq.core")
local job_class = require("jobq.worker.job")
local judge = require("jobq.worker.judge")
local outcome = require("jobq.worker.outcome")

local ROUNDS_PER_PARTITION = 8

--- What one call of `run` is to do, and has done.
---@class jobq.Plan
---@field burst? boolean
---@field max_jobs number
---@field ran integer
---@field connected? boolean
---@field message? string why the run failed
---@field code? string

---@class jobq.Shift
---@field worker jobq.Worker
---@field router jobq.Router
---@field plan jobq.Plan
---@field id string
---@field hold table
---@field posts jobq.Desk[]
---@field bells jobq.Bell[]
---@field rota jobq.Rota
---@field health jobq.Health
---@field claim? jobq.Claim the one that is running
---@field ended? "reshaped"|"failed"
---@field closing? boolean
local Shift = {}
Shift.__index = Shift

---@param worker jobq.Worker
---@param plan jobq.Plan
---@return jobq.Shift
function Shift.new(worker, plan)
  local self = setmetatable({ worker = worker, router = worker._router, plan = plan, posts = {}, bells = {} }, Shift)
  self.id = ("%s:%d:%s"):format(core.hostname(), core.pid(), core.token():sub(1, 8))
  self.health = Health.new(worker._log)
  local queues, shapes, count = {}, {}, 0
  for i, given in ipairs(worker._queues) do
    shapes[i] = { name = given.partitions.name, partitions = #given.partitions.list }
    count = count + shapes[i].partitions
  end
  self.hold = core.hold(count, worker._grace)

  local class, judge_job = job_class(self), judge.new(worker._log)
  for i, given in ipairs(worker._queues) do
    local queue = { name = shapes[i].name, partitions = given.partitions, weight = given.weight, posts = {} }
    queue.context = {
      queue = queue.name,
      handlers = worker._wrapped,
      job_class = class,
      judge = judge_job,
      describe = outcome.of_error,
    }
    for _, partition in ipairs(given.partitions.list) do
      local post = Desk.new(self, queue, #self.posts + 1, partition)
      post.wake, post.peek = Bell.pair(post)
      self.bells[#self.bells + 1], self.bells[#self.bells + 2] = post.wake, post.peek
      self.posts[#self.posts + 1], queue.posts[#queue.posts + 1] = post, post
    end
    queues[i] = queue
  end
  self.rota = Rota.new(queues)
  local beat = { config = self.router.config, worker = self.id, lease = worker._lease, queues = shapes }
  beat.supervisor = worker._supervisor
  self.hold:start(package.path, core.pack(beat, "plan"))
  return self
end

function Shift:stop()
  self.hold:stopping(true)
end

---@return boolean
function Shift:stopping()
  return self.ended ~= nil or self:room() <= 0 or self.hold:stopping()
end

---@return number jobs that may still be run
function Shift:room()
  return self.plan.max_jobs - self.plan.ran
end

---@param claim jobq.Claim
---@return integer ran
---@return boolean whole
---@return number seconds
function Shift:run(claim)
  local queue, worker = claim.post.queue, self.worker
  queue.context.fallback, queue.context.judge_all = worker._wrapped["*"], worker._listeners.done ~= nil
  self.claim = claim
  local ran, whole, seconds = self.hold:run(claim, queue.context)
  self.claim, self.plan.ran = nil, self.plan.ran + ran
  self.rota:record(queue, ran)
  return ran, whole, seconds
end

---@param post jobq.Desk
---@param recovered integer
function Shift:succeed(post, recovered)
  self.plan.connected = true
  self.health:working(post, self.router)
  if recovered > 0 then
    self.worker._log("warn", "recovered %d jobs of queue %s from a worker that is gone", recovered, post.queue.name)
  end
end

--- Only a login that never worked ends a run. A burst also gives up on a partition that stays out of reach.
---@param post jobq.Desk
---@param failure jobq.Failure
---@param message string
---@param code string
function Shift:fail(post, failure, message, code)
  local plan, partitions = self.plan, post.queue.partitions
  if code == "schema" and not self.closing then
    local ok, why, why_code = partitions:reconcile(post.partition, "force", self.router:deadline())
    self.ended = partitions.list[1] ~= post.queue.posts[1].partition and "reshaped" or self.ended
    if ok then
      return
    end
    message, code = why or "", why_code or ""
    failure = { message = message, code = code, kind = code, temporary = code == "unavailable" }
  end
  post:fail()
  post.wake:close()
  post.peek:close()
  local patience = plan.connected and post.lease or self.router.config.timeout
  if not plan.connected and (code == "auth" or failure.kind == "rejected") then
    self.ended, plan.message, plan.code = "failed", message, code
  elseif plan.burst and not self.closing and (not failure.temporary or core.now() - post.failing_since >= patience) then
    post.due, post.abandoned, plan.message, plan.code = math.huge, true, message, code
  elseif code ~= "shape" then
    self.health:failing(post, failure.kind, message)
  end
end

--- Listens for work on the partitions that have none, until `deadline` or until one of them is due.
---@param deadline number
function Shift:listen(deadline)
  local now = core.now()
  for _, post in ipairs(self.posts) do
    deadline = math.min(deadline, post.due)
    if post.due > now and post.node and not post.failing_since then
      post.wake:arm(self.router)
      if post.hints:find("p") then
        post.peek:arm(self.router)
      end
    end
  end
  if not self:stopping() then
    Bell.wait(self.bells, deadline)
  end
end

--- Whether a burst has found every partition empty since it last ran a job.
---@param ran_before integer at the last such round
---@return boolean
function Shift:drained(ran_before)
  local drained = true
  for _, post in ipairs(self.posts) do
    if self.plan.ran > ran_before and self.posts[2] and not post.failing_since then
      post.due = 0
    end
    drained = drained and (post.abandoned or post.due > 0 and not post.failing_since and not post.hints:find("w"))
  end
  return drained
end

---@return boolean again whether another shift has to follow
function Shift:work()
  local rounds = self.rota.queues[2] and 0 or self.posts[2] and ROUNDS_PER_PARTITION or math.huge
  local last, ran_before = nil, self.plan.ran
  while not self:stopping() do
    if self.posts[2] then
      self:listen(0)
    end
    local post, most = self.rota:next(core.now())
    -- Finished jobs are trimmed before work elsewhere, where a crash would be laid at their door.
    if last and post ~= last and last.claims[1] and not last.failing_since then
      last:settle()
    end
    if post then
      post:serve(most or math.huge, rounds)
    elseif self.plan.burst and self:drained(ran_before) then
      break
    else
      ran_before = self.plan.ran
      self:listen(core.now() + 1)
    end
    last = post
  end
  return self.ended == "reshaped" and not self.hold:stopping()
end

--- Reports what is finished, hands back the rest and gives up the leases, all within one timeout.
function Shift:close()
  self.closing = true
  self.hold:hand_back()
  self.hold:join()
  for _, bell in ipairs(self.bells) do
    bell:close()
  end
  local deadline = self.router:deadline()
  for _, post in ipairs(self.posts) do
    while
      self.plan.connected
      and core.now() < deadline
      and (post.claims[1] or not post.failing_since)
      and not post:settle("l")
    do
      core.sleep(post.claims[1] and post.due - core.now() or 0)
    end
    if post.claims[1] then
      self.worker._log("warn", "left queue %s without a word to Redis: its last jobs will run again", post.queue.name)
    end
  end
  self.hold:close()
end

return Shift
