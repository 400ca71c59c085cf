-- The runtime inside a cqueues coroutine: the core's sockets, and every wait yields to the controller.
local blocking = require("jobq.runtime.blocking")
local condition = require("cqueues.condition")
local core = require("jobq.core")
local cqueues = require("cqueues")

local runtime = {}

-- Many coroutines need many connections. All but the last few are closed once they have been idle for a second.
local MAX_IDLE, KEPT_IDLE, IDLE_SECONDS = 256, 2, 1

local TRY_AGAIN_AFTER, COLLECT_AFTER = 0.1, 1 -- These are for when there is no descriptor to spare.
local NO_DESCRIPTOR = select(2, core.descriptor_limit())

local lookups = setmetatable({}, { __mode = "k" }) ---@type table<jobq.Pool, table> those that are under way
local released = setmetatable({}, { __mode = "k" }) ---@type table<jobq.Pool, table> conditions
local collected_at = 0
local tasks = setmetatable({}, { __mode = "k" }) ---@type table<thread, boolean>
local idle_since = setmetatable({}, { __mode = "k" }) ---@type table<userdata, number>

--- A yield in a coroutine that somebody else made would go to its maker, not to the controller.
---@return boolean
function runtime.can_yield()
  local controller, is_its_own = cqueues.running()
  return controller ~= nil and (is_its_own or tasks[coroutine.running()] == true) and coroutine.isyieldable()
end

---@param seconds number
function runtime.sleep(seconds)
  cqueues.poll(math.max(seconds, 0))
end

--- Waits until a socket is ready, and returns false if the deadline has passed.
---@param socket table the core's
---@param event "r"|"w"
---@param deadline number
---@return boolean
local function await(socket, event, deadline)
  local left = deadline - core.now()
  if left > 0 then
    -- The table keeps the socket from being collected, and so closed, while cqueues watches it.
    cqueues.poll({ pollfd = socket:descriptor(), events = event, socket = socket }, left)
  end
  return left > 0
end

---@class jobq.YieldingSocket
---@field socket table the core's
---@field descriptor? integer while it is open
local Socket = {}
Socket.__index = Socket

---@param bytes string
---@param deadline number
function Socket:send(bytes, deadline)
  local sealed, problem, final = self.socket:seal(bytes)
  local sent = sealed and 0
  while sent and sent < #sealed do
    sent, problem, final = self.socket:send_from(sealed, sent)
    if sent and sent < #sealed and not await(self.socket, "w", deadline) then
      return nil, "timeout"
    end
  end
  return sent and true, problem, final
end

---@param deadline number
function Socket:receive(deadline)
  local bytes, problem, final
  repeat
    bytes, problem, final = self.socket:receive(0)
  until problem ~= "timeout" or not await(self.socket, "r", deadline)
  return bytes, problem, final
end

--- cqueues has to forget a descriptor before it is closed, since the number will be used again.
function Socket:forget()
  if self.descriptor then
    cqueues.cancel(self.descriptor)
  end
  self.descriptor = nil
end

function Socket:close()
  self:forget()
  self.socket:close()
end

--- A thread asks the system's resolver, since that of cqueues finds other addresses, or none.
--- The callers of one pool share a lookup.
---@param pool jobq.Pool
---@param deadline number
---@return string[]?, string?
local function resolve(pool, deadline)
  local addresses = core.resolve(pool.node.host, true)
  local shared = lookups[pool]
  if addresses then
    return addresses
  elseif not shared or shared.pid ~= core.pid() then
    local lookup, problem = core.begin_lookup(pool.node.host)
    if not lookup then
      return nil, problem
    end
    shared = { pid = core.pid(), lookup = lookup, waiters = 0 }
    lookups[pool] = shared
  end
  shared.waiters = shared.waiters + 1
  local problem
  repeat
    addresses, problem = shared.lookup:result()
  until addresses or problem or not await(shared.lookup, "r", deadline)
  shared.waiters = shared.waiters - 1
  if not (addresses or problem) then
    return nil, "timeout while the name was looked up"
  elseif lookups[pool] == shared then
    lookups[pool] = nil
  end
  if shared.waiters == 0 then -- cqueues fails if a descriptor is closed while any coroutine still waits for it.
    cqueues.cancel(shared.lookup:descriptor())
    shared.lookup:close()
  end
  return addresses, problem
end

---@type jobq.Way
local WAY = {
  resolve = resolve,
  await = function(socket, event, deadline)
    local in_time = await(socket, event, deadline)
    cqueues.cancel(socket:descriptor())
    return in_time
  end,
}

--- Waits until another coroutine has done with a connection. A cancelled one has left its own to the collector.
---@param pool jobq.Pool
---@param deadline number
local function await_descriptor(pool, deadline)
  if core.now() > collected_at + COLLECT_AFTER then
    collectgarbage()
    collected_at = core.now()
  end
  released[pool] = released[pool] or condition.new()
  released[pool]:wait(math.max(math.min(deadline - core.now(), TRY_AGAIN_AFTER), 0))
end

function runtime.connect(pool, deadline)
  local socket, how, final = blocking.connect(pool, deadline, WAY)
  while not socket and how:find(NO_DESCRIPTOR, 1, true) and core.now() < deadline do
    await_descriptor(pool, deadline)
    socket, how, final = blocking.connect(pool, deadline, WAY)
  end
  return socket and setmetatable({ socket = socket, descriptor = socket:descriptor() }, Socket), how, final
end

function runtime.release(pool, socket)
  local idle, now = pool.idle, core.now()
  socket:forget()
  idle[#idle + 1], idle_since[socket.socket] = socket.socket, now
  while idle[MAX_IDLE] or idle[KEPT_IDLE + 1] and now - (idle_since[idle[1]] or 0) > IDLE_SECONDS do
    table.remove(idle, 1):close()
  end
  if released[pool] then
    released[pool]:signal(1)
  end
end

function runtime.forget_program(process)
  for _, watched in ipairs(process:descriptors()) do
    cqueues.cancel(watched.pollfd)
  end
end

function runtime.await_program(process, watched, deadline)
  cqueues.poll(math.max(deadline - core.now(), 0), (table.unpack or unpack)(watched))
  runtime.forget_program(process) -- The next read may close one.
end

---@class jobq.CqueuesSemaphore: jobq.Semaphore
---@field units integer
---@field changed table
local Semaphore = {}
Semaphore.__index = Semaphore

function Semaphore:post(count)
  self.units = self.units + count
  self.changed:signal(count)
end

function Semaphore:wait(seconds)
  if self.units == 0 then
    self.changed:wait(math.max(seconds, 0))
  end
  local got = self.units > 0
  self.units = self.units - (got and 1 or 0)
  return got
end

function runtime.semaphore()
  return setmetatable({ units = 0, changed = condition.new() }, Semaphore)
end

--- cqueues cannot end one of its coroutines. So a task runs in an inner one, and the outer one passes its waits on to
--- the controller, together with a condition that a cancel signals.
---@class jobq.Task
---@field thread thread
---@field changed table signalled when it is cancelled or has ended
---@field resume function
---@field on_failure fun(message: string)
---@field ended? boolean

local go_on

--- Takes what the inner coroutine has yielded or returned, and goes on until it has ended.
---@param task jobq.Task
---@param ok boolean
---@param first any
local function follow(task, ok, first, ...)
  if ok and rawequal(first, cqueues._POLL) then
    -- Without anything to wait for, a poll only lets the other coroutines run.
    local is_empty = select("#", ...) == 0 or select("#", ...) == 1 and type((...)) == "nil"
    return go_on(task, pcall(cqueues.poll, task.changed, is_empty and 0 or nil, ...))
  elseif not task.ended and not (ok and coroutine.status(task.thread) == "dead") then
    task.on_failure(ok and "the handler yielded out of turn: wait through cqueues or jobq.sleep" or tostring(first))
  end
  task.ended = true
  task.changed:signal()
end

---@param task jobq.Task
---@param ok boolean
function go_on(task, ok, ...)
  if task.ended then
    return
  elseif not ok then
    return follow(task, false, ...)
  end
  return follow(task, task.resume(task.thread, ...))
end

---@param fn function
---@param resume function stands in for coroutine.resume
---@param on_failure fun(message: string)
---@return jobq.Task
function runtime.spawn_guarded(fn, resume, on_failure)
  local task = { thread = coroutine.create(fn), changed = condition.new(), resume = resume, on_failure = on_failure }
  tasks[task.thread] = true
  cqueues.running():wrap(go_on, task, true)
  return task
end

function runtime.spawn(fn, argument, second)
  return runtime.spawn_guarded(function()
    fn(argument, second)
  end, coroutine.resume, error)
end

function runtime.wait(task)
  while not task.ended do
    task.changed:wait()
  end
  return true
end

function runtime.cancel(task)
  task.ended = true
  task.changed:signal()
  if coroutine.close then -- Lua 5.4 then closes the task's to-be-closed variables.
    coroutine.close(task.thread)
  end
end

return runtime
