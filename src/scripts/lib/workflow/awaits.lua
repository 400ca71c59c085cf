-- The parent's side of job:await: it counts the children that have ended, and keeps what they left.
local clock = require("lib.clock")
local memory = require("lib.workflow.memory")
local outbox = require("lib.workflow.outbox")
local protocol = require("jobq.protocol.workflow")
local variadic = require("lib.variadic")

local awaits = {}

local FAILURES_LISTED = 5
local FIRST_ASK = 2000000 -- A parent that is still blocked after this long asks after its children.

--- An await as it was read. `save` writes the changes to its state.
---@class jobq.script.Await
---@field memory jobq.script.Memory
---@field number string
---@field state jobq.Await
---@field counted {total: number, done: number, failed: number} what the memory's own counts include

---@param held jobq.script.Memory
---@param number string
---@return jobq.script.Await
function awaits.read(held, number)
  local state = cmsgpack.unpack(redis.call("HGET", held.key, "v" .. number))
  local counted = { total = state.total, done = state.done, failed = state.failed }
  return { memory = held, number = number, state = state, counted = counted }
end

---@param family string
---@return jobq.script.Await?
function awaits.of_family(family)
  local held = memory.read(family:sub(1, protocol.TOKEN_DIGITS))
  local number = held and redis.call("HGET", held.key, "f" .. family)
  return held and number and awaits.read(held, number) or nil
end

--- The numbers of the awaits that are not final.
---@param held jobq.script.Memory
---@return string
local function open_numbers(held)
  return redis.call("HGET", held.key, "open") or " "
end

--- The numbers of all awaits, in order.
---@param held jobq.script.Memory
---@return string
function awaits.numbers(held)
  return redis.call("HGET", held.key, "awaits") or " "
end

--- Adds an await. The caller saves it.
---@param held jobq.script.Memory
---@param key string
---@param given {family: string, total: number, queues: string}
---@return jobq.script.Await
function awaits.add(held, key, given)
  local number = memory.add(held, protocol.KIND.await, key, "")
  local open, all = open_numbers(held) .. number .. " ", awaits.numbers(held) .. number .. " "
  redis.call("HSET", held.key, "f" .. given.family, number, "q" .. number, given.queues, "open", open, "awaits", all)
  memory.grow(held, #given.queues)
  require("lib.indexed").expect_fields(held.key, given.total)
  local state = { family = given.family, total = given.total, done = 0, failed = 0, bytes = 0, round = 0, targets = {} }
  return { memory = held, number = number, state = state, counted = { total = 0, done = 0, failed = 0 } }
end

---@param state jobq.Await
---@return string
local function ask_id(state)
  return outbox.id(protocol.MESSAGE.ask, state.family, 10, state.round)
end

---@param await jobq.script.Await
function awaits.save(await)
  local held, state = await.memory, await.state
  if protocol.is_over(state) then
    outbox.remove(ask_id(state))
    state.final = state.final or state.partial or state.failed == 0 or nil
  end
  if state.final then
    redis.call("HSET", held.key, "open", (open_numbers(held):gsub(" " .. await.number .. " ", " ")))
  end
  redis.call("HSET", held.key, "v" .. await.number, cmsgpack.pack(state))
  for count, before in pairs(await.counted) do
    if state[count] ~= before then
      redis.call("HINCRBY", held.key, count, clock.digits(state[count] - before))
      await.counted[count] = state[count]
    end
  end
end

--- After a revival of the parent, the children that have failed count as not sent.
---@param await jobq.script.Await
function awaits.renew(await)
  local state, round = await.state, await.memory.revivals + 1
  if state.round < round and not state.final then
    outbox.remove(ask_id(state))
    state.round, state.failed, state.sealed, state.rest, state.failures = round, 0, nil, nil, nil
  end
end

--- Notes that all children have been sent, and returns whether the parent has to wait for some.
---@param await jobq.script.Await
---@return boolean
function awaits.seal(await)
  local state = await.state
  state.sealed = true
  awaits.save(await)
  if protocol.is_over(state) then
    return false
  end
  local body = { since = clock.now, round = state.round, parent = await.memory.id }
  outbox.post(ask_id(state), state.targets, body, clock.now + FIRST_ASK)
  return true
end

--- Returns the fields in which children's endings are kept, and what those hold.
---@param await jobq.script.Await
---@param positions (string|number)[] at most a few thousand
---@return (string|false)[] endings
---@return string[] fields
function awaits.endings(await, positions)
  local fields, prefix = {}, await.number .. "."
  for i = 1, #positions do
    fields[i] = prefix .. positions[i]
  end
  return fields[1] and redis.call("HMGET", await.memory.key, unpack(fields)) or {}, fields
end

--- Takes in how children have ended. Each counts once, except that a child which was retried can still succeed.
---@param await jobq.script.Await
---@param positions string[]
---@param endings string[]
function awaits.hear(await, positions, endings)
  local state, words, bytes = await.state, {}, 0
  local known, fields = awaits.endings(await, state.final and {} or positions)
  for i, field in ipairs(fields) do
    local ending, before = endings[i], known[i] or ""
    local is_done, had_ended = ending:sub(1, 1) == protocol.ENDING.done, protocol.has_ended(before, state.round)
    local had_failed = had_ended and before:sub(1, 1) == protocol.ENDING.failed or not had_ended and state.rest ~= nil
    local is_news = is_done and (had_failed or not had_ended)
      or not had_ended and protocol.parse_failure(ending, state.round)
    if is_news and positions[i] + 0 <= state.total then
      if await.memory.bytes + bytes + #ending > protocol.MAX_BYTES then
        state.overflow = state.overflow or is_done and #ending > 1 or nil
        ending = is_done and protocol.ENDING.done or ending:match("^[^:]*:[^:]*:")
      end
      words[#words + 1], words[#words + 2], bytes = field, ending, bytes + #ending - (before and #before or 0)
      state.done = state.done + (is_done and 1 or 0)
      state.failed = state.failed + (is_done and 0 or 1) - (had_failed and 1 or 0)
      if not is_done and #(state.failures or {}) < FAILURES_LISTED then
        state.failures = state.failures or {}
        table.insert(state.failures, tonumber(positions[i]))
      end
    end
  end
  if words[1] then
    variadic("HSET", await.memory.key, words)
    memory.grow(await.memory, bytes)
    state.bytes = state.bytes + bytes
    awaits.save(await)
  end
end

--- Counts the children that it has not heard of as failed.
---@param await jobq.script.Await
---@param rest "lost"|"cancelled"
function awaits.give_up(await, rest)
  local state = await.state
  state.rest, state.failed = state.rest or rest, state.total - state.done
  awaits.save(await)
end

--- Cancels the children that may be live, for a parent that will not run again.
---@param held jobq.script.Memory
function awaits.close(held)
  for number in open_numbers(held):gmatch("%d+") do
    local await = awaits.read(held, number)
    local state = await.state
    outbox.post(outbox.id(protocol.MESSAGE.cancel, state.family, 10, 0), state.targets, {})
    state.final = true
    awaits.give_up(await, "cancelled")
  end
end

return awaits
