-- The heartbeat thread's program. It runs in a Lua state of its own, with connections of its own (src/heartbeat.c).
local Partitions = require("jobq.storage.partitions")
local Post = require("jobq.worker.post")
local Router = require("jobq.net.router")
local core = require("jobq.core")

local WHILE_SLOW = 0.2 -- how often to look for a cancel, on the partition of a slow job

---@class jobq.Beat: jobq.Post
---@field due_if_slow number

---@param router jobq.Router
---@param post jobq.Beat
---@param flags string
local function beat(router, post, flags)
  local step = post:step(0, flags, post.hold:timings(post.number))
  local reply = router:call(step)
  if not reply then
    post:fail()
    post.due_if_slow = post.due
    return
  end
  post:succeed(step, reply)
  -- While the worker is in a slow job, delayed jobs and schedules may have nobody else to see to them.
  local now = core.now()
  post.due = now + math.min(post.lease / 4, 1)
  post.due_if_slow = now + math.min(math.max(reply[4] / 1e6, 0.005), step.reported[1] and WHILE_SLOW or math.huge)
end

---@param router jobq.Router
---@param posts jobq.Beat[]
---@param supervisor? integer
---@return boolean go_on
local function round(router, posts, supervisor)
  local hold, due, due_if_slow = posts[1].hold, math.huge, math.huge
  for _, post in ipairs(posts) do
    due, due_if_slow = math.min(due, post.due), math.min(due_if_slow, post.due_if_slow)
  end
  local news, slow, stuck = hold:watch(due, due_if_slow)
  if news == nil then
    return false
  end
  for _, post in ipairs(posts) do
    local now = core.now()
    local blocked = news and hold:blocked(post.number, false)
    if blocked or news and hold:involved(post.number) or now >= post.due or slow and now >= post.due_if_slow then
      beat(router, post, (blocked and "u" or "") .. (stuck and "k" or ""))
    end
  end
  if stuck and supervisor then
    core.kill(supervisor, "USR1")
  end
  return true
end

---@param hold table
---@param packed_plan string
---@return function main
return function(hold, packed_plan)
  local plan = core.unpack(packed_plan)
  plan.config.timeout = math.min(plan.config.timeout, math.max(plan.lease / 4, 0.25))
  local router, posts = Router.new(plan.config), {}
  for _, queue in ipairs(plan.queues) do
    for _, partition in ipairs(Partitions.new(router, queue.name, queue.partitions).list) do
      local post = Post.new(#posts + 1, partition, hold, plan.worker, plan.lease) --[[@as jobq.Beat]]
      post.due = core.now() + math.min(plan.lease / 4, 1)
      post.due_if_slow, posts[#posts + 1] = post.due, post
    end
  end
  return function()
    repeat
      -- Nothing that a server answers may end the thread, which the lease depends on.
      local ok, go_on = pcall(round, router, posts, plan.supervisor)
      if not ok then
        core.sleep(WHILE_SLOW)
      end
    until ok and not go_on
  end
end
