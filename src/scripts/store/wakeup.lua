-- Tells idle workers that there is work. One word in the list `wake` wakes one worker, whose sync wakes the next.
local numbers = require("store.numbers")

local wakeup = {}

local NOTE_INTERVAL = 2000000

--- Says whether a worker has to be woken at the end of the call.
---@param call jobq.script.Call
---@param is_wanted boolean
function wakeup.set(call, is_wanted)
  call.wakes = is_wanted
end

--- Says that something needs upkeep at a time. Idle workers sleep until the earliest such time.
---@param call jobq.script.Call
---@param time number
function wakeup.due_at(call, time)
  if not call.due then
    local due, upkept = unpack(redis.call("HMGET", call.keys.meta, "due", "upkept"))
    call.due = tonumber(due) or 0
    -- Without workers no upkeep notes the time, which transitions/rewind.lua needs.
    call.is_due_changed = call.now > (tonumber(upkept) or 0) + NOTE_INTERVAL and "with the time"
  end
  if time < call.due then
    call.due = math.floor(time)
    call.is_due_changed = call.is_due_changed or true
    call.wakes = true
  end
end

--- Puts the next upkeep off, at the start of this one.
---@param call jobq.script.Call
---@param time number
function wakeup.put_off(call, time)
  call.due = time
  call.is_due_changed = "with the time"
end

---@param call jobq.script.Call
function wakeup.flush(call)
  local keys, wakes = call.keys, call.wakes
  if call.is_due_changed == "with the time" then
    redis.call("HSET", keys.meta, "due", numbers.digits(call.due), "upkept", call.stamp)
  elseif call.is_due_changed then
    redis.call("HSET", keys.meta, "due", numbers.digits(call.due))
  end
  if wakes == nil then
    return
  end
  if not call.optional then -- Only an enqueue has not looked. It seldom finds a word, since an idle worker takes that.
    if (tonumber(redis.pcall("RPUSH", keys.wake, "1")) or 0) > 1 then
      redis.call("RPOP", keys.wake)
    end
  elseif wakes and not call.optional.wake then
    redis.call("RPUSH", keys.wake, "1")
  elseif call.optional.wake and not wakes then
    redis.call("DEL", keys.wake) -- Busy workers take a word in it to mean that there is work.
  end
end

return wakeup
