-- The parent's side of job:await: it counts the children that have ended, and keeps what they left.
local checkpoints = require("features.workflow.checkpoints")
local commands = require("store.commands")
local indexed = require("store.indexed")
local messages = require("features.workflow.messages")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")

local awaits = {}

local FAILURES_LISTED = 5
local FIRST_ASK = 2000000 -- A parent that is still blocked after this long asks after its children.
local MESSAGE_WEIGHT = 10

--- An await as it was read. `save` writes the changes to its state.
---@class jobq.script.Await
---@field held jobq.script.Checkpoints
---@field number string
---@field state jobq.Await
---@field counted {total: number, done: number, failed: number} what the job's own counts include

---@param held jobq.script.Checkpoints
---@param number string
---@return jobq.script.Await
function awaits.read(held, number)
  local state = cmsgpack.unpack(redis.call("HGET", held.key, "v" .. number))
  local counted = { total = state.total, done = state.done, failed = state.failed }
  return { held = held, number = number, state = state, counted = counted }
end

---@param call jobq.script.Call
---@param family string
---@return jobq.script.Await?
function awaits.of_family(call, family)
  local held = checkpoints.read(call, family:sub(1, protocol.TOKEN_DIGITS))
  local number = held and redis.call("HGET", held.key, "f" .. family)
  return held and number and awaits.read(held, number) or nil
end

--- Returns the numbers of the awaits that are not final.
---@param held jobq.script.Checkpoints
---@return string
local function open_numbers(held)
  return redis.call("HGET", held.key, "open") or " "
end

--- Returns the numbers of all awaits, in order.
---@param held jobq.script.Checkpoints
---@return string
function awaits.numbers(held)
  return redis.call("HGET", held.key, "awaits") or " "
end

--- Adds an await. The caller saves it.
---@param held jobq.script.Checkpoints
---@param key string
---@param given {family: string, total: number, queues: string}
---@return jobq.script.Await
function awaits.add(held, key, given)
  local number = checkpoints.add(held, protocol.KIND.await, key, "")
  local open = open_numbers(held) .. number .. " "
  local all = awaits.numbers(held) .. number .. " "
  redis.call("HSET", held.key, "f" .. given.family, number, "q" .. number, given.queues, "open", open, "awaits", all)
  checkpoints.grow(held, #given.queues)
  indexed.expect_fields(held.key, given.total)
  local state = { family = given.family, total = given.total, done = 0, failed = 0, bytes = 0, round = 0, targets = {} }
  return { held = held, number = number, state = state, counted = { total = 0, done = 0, failed = 0 } }
end

---@param state jobq.Await
---@return string
local function ask_id(state)
  return messages.id(protocol.MESSAGE.ask, state.family, MESSAGE_WEIGHT, state.round)
end

---@param call jobq.script.Call
---@param await jobq.script.Await
function awaits.save(call, await)
  local held, state = await.held, await.state
  if protocol.is_over(state) then
    messages.remove(call, ask_id(state))
    if state.partial or state.failed == 0 then
      state.final = true
    end
  end
  if state.final then
    redis.call("HSET", held.key, "open", (open_numbers(held):gsub(" " .. await.number .. " ", " ")))
  end
  redis.call("HSET", held.key, "v" .. await.number, cmsgpack.pack(state))
  for count, before in pairs(await.counted) do
    if state[count] ~= before then
      redis.call("HINCRBY", held.key, count, numbers.digits(state[count] - before))
      await.counted[count] = state[count]
    end
  end
end

--- After a revival of the parent, the children that have failed count as not sent.
---@param call jobq.script.Call
---@param await jobq.script.Await
function awaits.renew(call, await)
  local state, round = await.state, await.held.revivals + 1
  if state.round < round and not state.final then
    messages.remove(call, ask_id(state))
    state.round = round
    state.failed = 0
    state.sealed, state.rest, state.failures = nil, nil, nil
  end
end

--- Notes that all children have been sent, and returns whether the parent has to wait for some.
---@param call jobq.script.Call
---@param await jobq.script.Await
---@return boolean
function awaits.seal(call, await)
  local state = await.state
  state.sealed = true
  awaits.save(call, await)
  if protocol.is_over(state) then
    return false
  end
  local body = { since = call.now, round = state.round, parent = await.held.id }
  messages.post(call, ask_id(state), state.targets, body, call.now + FIRST_ASK)
  return true
end

--- Returns what is kept of some children's endings, and the fields in which it is.
---@param await jobq.script.Await
---@param positions (string|number)[]
---@return (string|false)[] endings
---@return string[] fields
function awaits.endings(await, positions)
  local fields, prefix = {}, await.number .. "."
  for i = 1, #positions do
    fields[i] = prefix .. positions[i]
  end
  return commands.hmget(await.held.key, fields), fields
end

--- Counts one child's ending, if that is news. Each counts once, except that a child which was retried can still
--- succeed.
---@param state jobq.Await
---@param position string
---@param ending string
---@param before string what was known of it
---@return boolean is_news
local function count_ending(state, position, ending, before)
  local is_done = ending:sub(1, 1) == protocol.ENDING.done
  local had_ended = protocol.has_ended(before, state.round)
  local had_failed = state.rest ~= nil
  if had_ended then
    had_failed = before:sub(1, 1) == protocol.ENDING.failed
  end
  local is_news = is_done and (had_failed or not had_ended)
    or not had_ended and protocol.parse_failure(ending, state.round)
  if not is_news or position + 0 > state.total then
    return false
  end
  if had_failed then
    state.failed = state.failed - 1
  end
  if is_done then
    state.done = state.done + 1
    return true
  end
  state.failed = state.failed + 1
  state.failures = state.failures or {}
  if #state.failures < FAILURES_LISTED then
    table.insert(state.failures, tonumber(position))
  end
  return true
end

--- Returns an ending without its result or error, for a parent that has no room for those.
---@param state jobq.Await
---@param ending string
---@return string
local function cut_short(state, ending)
  if ending:sub(1, 1) ~= protocol.ENDING.done then
    return ending:match("^[^:]*:[^:]*:")
  elseif #ending > 1 then
    state.overflow = true
  end
  return protocol.ENDING.done
end

--- Takes in how children have ended.
---@param call jobq.script.Call
---@param await jobq.script.Await
---@param positions string[]
---@param endings string[]
function awaits.hear(call, await, positions, endings)
  local state, held, words, bytes = await.state, await.held, {}, 0
  local known, fields = awaits.endings(await, state.final and {} or positions)
  for i, field in ipairs(fields) do
    local ending, before = endings[i], known[i] or ""
    if count_ending(state, positions[i], ending, before) then
      if held.bytes + bytes + #ending > protocol.MAX_BYTES then
        ending = cut_short(state, ending)
      end
      words[#words + 1], words[#words + 2] = field, ending
      bytes = bytes + #ending - #before
    end
  end
  if words[1] then
    commands.variadic("HSET", held.key, words)
    checkpoints.grow(held, bytes)
    state.bytes = state.bytes + bytes
    awaits.save(call, await)
  end
end

--- Counts the children that it has not heard of as failed.
---@param call jobq.script.Call
---@param await jobq.script.Await
---@param rest "lost"|"cancelled"
function awaits.give_up(call, await, rest)
  local state = await.state
  state.rest = state.rest or rest
  state.failed = state.total - state.done
  awaits.save(call, await)
end

--- Cancels the children that may be live, for a parent that will not run again.
---@param call jobq.script.Call
---@param held jobq.script.Checkpoints
function awaits.close(call, held)
  for number in open_numbers(held):gmatch("%d+") do
    local await = awaits.read(held, number)
    local state = await.state
    messages.post(call, messages.id(protocol.MESSAGE.cancel, state.family, MESSAGE_WEIGHT, 0), state.targets, {})
    state.final = true
    awaits.give_up(call, await, "cancelled")
  end
end

return awaits
