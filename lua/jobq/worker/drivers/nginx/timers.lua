-- Shares nginx's running timers out among the workers of one process. Each running job takes one. nginx does not tell
-- its limit, and past that it drops anybody's timer, so this finds the limit by trying. That holds the timers for a
-- few milliseconds.
local Semaphore = require("ngx.semaphore")
local native = require("jobq.runtime.native")

local timers = {}

local RESERVE = 32 -- This many are left for the app and for jobq's own work, or half of them if that is fewer.

local allotted = 0

--- Returns how many timers can run at once, up to a number.
---@param enough integer
---@return integer
local function find_limit(enough)
  local reached, waiting, is_over, release = ngx.timer.running_count(), 0, false, Semaphore.new()
  local function hold()
    reached = math.max(reached, ngx.timer.running_count())
    if not is_over and reached < enough and native.timer_at(0, hold) then
      waiting = waiting + 1
      release:wait(1)
    end
  end
  native.timer_at(0, hold)
  repeat
    local before = reached
    ngx.sleep(0.001)
  until reached == before or reached >= enough
  is_over = true
  release:post(math.max(waiting, 1))
  return reached
end

--- Returns how many jobs a worker may run at once. It has to give those back.
---@param wanted integer
---@return integer granted at least 1
---@return integer needed the limit under which it would get all that it wants
function timers.take(wanted)
  local needed = allotted + wanted + RESERVE
  allotted = allotted + wanted
  local limit = find_limit(needed)
  local missing = needed - limit - (RESERVE - math.min(RESERVE, math.floor(limit / 2)))
  local granted = math.max(math.min(wanted - missing, wanted), 1)
  allotted = allotted - wanted + granted
  return granted, needed
end

---@param count integer
function timers.give_back(count)
  allotted = allotted - count
end

return timers
