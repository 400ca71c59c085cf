-- Works round a fault of nginx's. When a timer ends, nginx cleans up what its light threads wait for, and its sockets.
-- It leaves any other wait of a coroutine in place, and crashes when that wait is over.
--
-- So this keeps track of the coroutines that jobs make, and tells whether one is in such a wait. In those coroutines a
-- sleep and a wait for a semaphore go in short turns, so that they can be brought to a halt where it is safe.
-- luacheck: globals ngx
local Semaphore = require("ngx.semaphore")
local ffi = require("ffi")
local get_request = require("resty.core.base").get_request
local native = require("jobq.runtime.native")

local TURN, FOR_EVER = 0.05, 86400

local own_sleep, own_wait, own_exit = ngx.sleep, Semaphore.wait, ngx.exit
local own_create = rawget(coroutine, "__create")

local coroutines = { own_wait = own_wait }

-- The second is the wait of semaphores, pipes and TLS handshakes. A connect is unsafe too, as it can wait for its pool.
local IS_UNSAFE = { [own_sleep] = true, [rawget(coroutine, "_yield")] = true }

-- Kong wraps ngx.sleep, so a coroutine waits in the function that the wrapper holds. Not every Kong gives that a name.
for i = 1, debug.getinfo(own_sleep, "u").nups do
  local _, held = debug.getupvalue(own_sleep, i)
  if type(held) == "function" then
    IS_UNSAFE[held] = true
  end
end

--- The coroutines of one timer.
---@class jobq.Brood
---@field is_alive fun(): boolean whether the timer is still running
---@field request number
---@field threads? table<thread, true>
---@field is_halted? boolean
---@field wants_exit? boolean its code has called ngx.exit

local by_request = {} ---@type table<number, jobq.Brood?>
local by_thread = setmetatable({}, { __mode = "k" }) ---@type table<thread, jobq.Brood?>

---@return number
local function current_request()
  return tonumber(ffi.cast("uintptr_t", get_request())) or 0
end

---@return jobq.Brood?
local function current_brood()
  local brood = by_request[current_request()]
  return brood and brood.is_alive() and brood or nil
end

---@param brood jobq.Brood
---@param body function
---@return thread
local function create(brood, body)
  local thread = own_create(body)
  brood.threads = brood.threads or setmetatable({}, { __mode = "k" })
  brood.threads[thread] = true
  by_thread[thread] = brood
  return thread
end

---@param ok boolean
local function pass_on(ok, ...)
  if not ok then
    error((...), 0)
  end
  return ...
end

--- nginx's own wrap would take an error past every pcall, and end the timer with it.
---@param brood jobq.Brood
---@param body function
---@return function
local function wrap(brood, body)
  local thread = create(brood, body)
  return function(...)
    return pass_on(coroutine.resume(thread, ...))
  end
end

--- Gives broods their own form of a function. Modules keep `coroutine.create` in their own variables, so this replaces
--- what that calls.
---@param name "create"|"wrap"
---@param for_brood fun(brood: jobq.Brood, body: function): any
local function replace(name, for_brood)
  local outer, inner = coroutine[name], rawget(coroutine, "__" .. name)
  for i = 1, debug.getinfo(outer, "u").nups do
    if select(2, debug.getupvalue(outer, i)) == inner then
      debug.setupvalue(outer, i, function(body)
        local brood = current_brood()
        return brood and for_brood(brood, body) or inner(body)
      end)
    end
  end
end

--- Waits where it is safe, until the timer ends.
local function stand_still()
  while true do
    ngx.thread.wait(ngx.thread.spawn(function()
      own_sleep(FOR_EVER)
    end))
  end
end

--- Calls a function that waits, in turns. In a brood that is halted it never returns.
---@param brood jobq.Brood
---@param seconds number
---@param wait fun(seconds: number): any, string?
local function wait_in_turns(brood, seconds, wait)
  local deadline = ngx.now() + seconds
  local left = seconds
  local ok
  local problem = "timeout" ---@type string?
  while problem == "timeout" and left >= 0.001 and not brood.is_halted do
    ok, problem = wait(math.min(left, TURN))
    left = deadline - ngx.now() + 0.0005
  end
  if brood.is_halted then
    stand_still()
  end
  return ok, problem
end

---@param seconds number
---@return nil
---@return string
local function sleep_a_turn(seconds)
  own_sleep(seconds)
  return nil, "timeout"
end

---@param seconds any
---@return jobq.Brood? brood if this is a wait that has to go in turns
local function brood_for(seconds)
  return type(seconds) == "number" and seconds >= 0.001 and by_thread[coroutine.running()] or nil
end

replace("create", create)
replace("wrap", wrap)

function ngx.exit(status)
  local brood = current_brood()
  if brood and brood.threads then
    brood.wants_exit = true
    brood.is_halted = true
    stand_still()
  end
  return own_exit(status)
end

function ngx.sleep(seconds)
  local brood = brood_for(seconds)
  if not brood then
    return own_sleep(seconds)
  end
  wait_in_turns(brood, seconds, sleep_a_turn)
end

function Semaphore:wait(seconds)
  local brood = brood_for(seconds)
  if not brood then
    return own_wait(self, seconds)
  end
  return wait_in_turns(brood, seconds, function(turn)
    return own_wait(self, turn)
  end)
end

--- Begins to keep track of the calling timer's coroutines.
---@param is_alive fun(): boolean nginx gives an ended timer's address to later requests
---@return jobq.Brood
function coroutines.watch(is_alive)
  local brood = { is_alive = is_alive, request = current_request() }
  by_request[brood.request] = brood
  return brood
end

---@param brood jobq.Brood
function coroutines.forget(brood)
  if by_request[brood.request] == brood then
    by_request[brood.request] = nil
  end
end

--- Halts a brood's coroutines at their next turn. Returns whether its timer may end now.
---@param brood jobq.Brood
---@return boolean
function coroutines.halt(brood)
  brood.is_halted = true
  for thread in pairs(brood.threads or {}) do
    local frame = coroutine.status(thread) == "running" and debug.getinfo(thread, 0, "f")
    if frame and (IS_UNSAFE[frame.func] or frame.func == native.connect_of(ngx.socket.tcp())) then
      return false
    end
  end
  return true
end

return coroutines
