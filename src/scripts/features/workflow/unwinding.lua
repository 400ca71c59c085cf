-- What follows the end of a job that has undos: it waits until nothing of the job goes on, and then has them enqueued,
-- one after another. A child without undos goes through the same if its own children have not all succeeded, since an
-- ancestor's undos wait for them.
--
-- Its checkpoints stay meanwhile, and their field `unwinding` says how far it is:
--
--   r     the job was cancelled, and its run has yet to stop. The hash `stopping` has the token under the job's id.
--   aN    a message asks whether the children of the await with the number N are quiet
--   uN    a message has the undo with the number N enqueued, and stays until that has ended
local awaits = require("features.workflow.awaits")
local checkpoints = require("features.workflow.checkpoints")
local messages = require("features.workflow.messages")
local protocol = require("jobq.protocol.workflow")
local unsettled = require("features.workflow.unsettled")
local workflow_keys = require("features.workflow.keys")

local unwinding = {}

local MARK, MESSAGE = protocol.MARK, protocol.MESSAGE
local MAX_PASSED = 10 -- One call passes over at most this many awaits whose children are all done.

--- Adds an undo to a running job's checkpoints.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param request jobq.RememberRequest
---@param value string the job, as the client has packed it
function unwinding.register(call, held, request, value)
  call:add_feature("undos")
  local number = checkpoints.add(held, request.kind, request.key, value, protocol.stamp(MARK.registered, 0))
  redis.call("HSET", held.key, "undos", (held.undos or "") .. " " .. number .. ":" .. request.queue)
  redis.call("ZADD", workflow_keys.of(call).undoing, "0", held.token)
end

--- Returns the numbers of a list that are below a bound, in order.
---@param list string? each number follows a space
---@param bound number
---@return string[]
local function numbers_below(list, bound)
  local found = {}
  for number in (list or ""):gmatch(" (%d+)") do
    if number + 0 < bound then
      found[#found + 1] = number
    end
  end
  return found
end

--- Returns the id of the message that an unwinding waits for.
---@param held jobq.script.Checkpoints
---@return string
local function message_id(held)
  local number = held.unwinding:sub(2)
  if held.unwinding:sub(1, 1) == "a" then
    return messages.id(MESSAGE.quiet, awaits.read(held, number).state.family, 10, number + 0)
  end
  local bytes = redis.call("HSTRLEN", held.key, "v" .. number)
  return messages.id(MESSAGE.undo, held.token, 50 + bytes / 1000, tonumber(number) or 0)
end

---@param held jobq.script.Checkpoints
---@param place string
local function go_to(held, place)
  held.unwinding = place
  redis.call("HSET", held.key, "unwinding", place)
end

--- Ends an unwinding wherever it is.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
function unwinding.stop(call, held)
  messages.remove(call, message_id(held))
  local expires = tonumber(redis.call("HGET", held.key, "expires"))
  redis.call("HDEL", held.key, "unwinding", "expires")
  held.unwinding = nil
  redis.call("ZREM", workflow_keys.of(call).undoing, held.token)
  unsettled.remove(call, held.id, held.token)
  if expires then
    checkpoints.expire(call, held, math.ceil((expires - call.now) / 1000))
  end
end

--- Asks after the children of the last await below a number that has any which are not done. Returns whether it has.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param bound number
---@return boolean
local function ask_children(call, held, bound)
  local left = held.has_unfinished and numbers_below(awaits.numbers(held), bound) or {}
  for i = #left, 1, -1 do
    local state = awaits.read(held, left[i]).state
    if state.done < state.total or #left - i == MAX_PASSED then
      go_to(held, "a" .. left[i])
      messages.post(call, message_id(held), state.targets, { since = call.now })
      return true
    end
  end
  return false
end

---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
local function advance(call, held)
  local is_undoing, bound = held.unwinding:sub(1, 1) == "u", tonumber(held.unwinding:sub(2)) or math.huge
  messages.remove(call, message_id(held))
  if not is_undoing and ask_children(call, held, bound) then
    return
  end
  local left = numbers_below(held.undos, is_undoing and bound or math.huge)
  local number = left[#left]
  if not number then
    return unwinding.stop(call, held)
  end
  go_to(held, "u" .. number)
  checkpoints.restamp(held, number, protocol.stamp(MARK.enqueued, 0))
  local parent = "1 " .. call:address() .. " " .. held.id
  local body = { since = call.now, parent = parent, undo = redis.call("HGET", held.key, "v" .. number) }
  messages.post(call, message_id(held), {}, body)
end

--- Forgets a job's undos.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
function unwinding.drop_undos(call, held)
  redis.call("HDEL", held.key, "undos")
  redis.call("ZREM", workflow_keys.of(call).undoing, held.token)
  held.undos = nil
end

--- Called when a live job ends that has checkpoints.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
---@param is_running? boolean
function unwinding.begin(call, held, is_running)
  if not (held.undos or held.has_unfinished and protocol.parse_child_id(held.id)) then
    return
  end
  call:add_feature("undos")
  unsettled.add(call, held.id, held.token)
  go_to(held, "r")
  if is_running then
    redis.call("HSET", workflow_keys.of(call).stopping, held.id, held.token)
  else
    advance(call, held)
  end
end

--- Called when a job is cancelled while it runs.
---@param call jobq.script.Call
---@param id string
function unwinding.note_stopping(call, id)
  unsettled.add(call, id, "run " .. id)
end

--- Called when such a run has stopped.
---@param call jobq.script.Call
---@param id string
function unwinding.note_stopped(call, id)
  local key = workflow_keys.of(call).stopping
  local held = checkpoints.read(call, redis.call("HGET", key, id))
  redis.call("HDEL", key, id)
  if held and held.unwinding == "r" then
    advance(call, held)
  end
  unsettled.remove(call, id, "run " .. id)
end

--- Called when the children of an await have been found quiet.
---@param call jobq.script.Call
---@param family string
function unwinding.note_quiet(call, family)
  local await = awaits.of_family(call, family)
  if await and await.held.unwinding == "a" .. await.number then
    advance(call, await.held)
  end
end

--- Called when they may have become so.
---@param call jobq.script.Call
---@param family string
function unwinding.ask_again(call, family)
  local await = awaits.of_family(call, family)
  if await and await.held.unwinding == "a" .. await.number then
    messages.hurry(call, message_id(await.held))
  end
end

--- Takes in word of an undo. One that was dead can be retried, and end again.
---@param call jobq.script.Call
---@param token string
---@param news {number: string, state: string}
---@param sent_at number by the clock of its partition
function unwinding.note_undo(call, token, news, sent_at)
  local held = checkpoints.read(call, token)
  if held then
    checkpoints.restamp(held, news.number, protocol.stamp(MARK[news.state], sent_at), true)
    if news.state ~= "enqueued" and held.unwinding == "u" .. news.number then
      advance(call, held)
    end
  end
end

return unwinding
