-- The parent's side of job:await: it counts the children that have ended, and keeps what they left.
local checkpoints = require("features.workflow.checkpoints")
local commands = require("store.commands")
local indexed = require("store.indexed")
local messages = require("features.workflow.messages")
local numbers = require("store.numbers")
local protocol = require("jobq.protocol.workflow")

-- A parent that is still blocked after FIRST_ASK asks after its children.
local awaits = { FIRST_ASK = 2000000 }

local FAILURES_LISTED = 5
local CIRCLE_CHECK = 1000000 -- A parent that is still blocked after this long is checked for waiting in a circle.
local MAX_INLINE_CHILDREN, MAX_INLINE_BYTES = 1000, 64 * 1024
local MAX_INLINE_SHAPE = 2048
local MARK = protocol.MARK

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
---@param given {family: string, total: number, queues: string, shape: string}
---@return jobq.script.Await
function awaits.add(held, key, given)
  local number = checkpoints.add(held, protocol.KIND.await, key, "", protocol.stamp(MARK.waiting, 0))
  local open = open_numbers(held) .. number .. " "
  local all = awaits.numbers(held) .. number .. " "
  redis.call("HSET", held.key, "f" .. given.family, number, "q" .. number, given.queues, "open", open, "awaits", all)
  checkpoints.grow(held, #given.queues + #given.shape)
  indexed.expect_fields(held.key, given.total)
  local state = { family = given.family, total = given.total, done = 0, failed = 0, bytes = 0, round = 0, targets = {} }
  state.mark = MARK.waiting
  state.shape = #given.shape > MAX_INLINE_SHAPE or given.shape
  if state.shape == true then
    redis.call("HSET", held.key, "s" .. number, given.shape)
  end
  return { held = held, number = number, state = state, counted = { total = 0, done = 0, failed = 0 } }
end

--- Notes a partition that has some of an await's children. The caller saves the await.
---@param state jobq.Await
---@param address string
function awaits.add_target(state, address)
  if not ("," .. table.concat(state.targets, ",") .. ","):find("," .. address .. ",", 1, true) then
    table.insert(state.targets, address)
  end
end

---@param state jobq.Await
---@return string
local function ask_id(state)
  return messages.id(protocol.MESSAGE.ask, state.family, messages.LEAST_WEIGHT, state.round)
end

---@param state jobq.Await
---@return string
local function circle_id(state)
  return messages.id(protocol.MESSAGE.circle, state.family, messages.LEAST_WEIGHT, 0)
end

--- Has a blocked parent checked for waiting in a circle. Only the head of an ordered group, or a descendant of one, can
--- close one. The caller saves the await.
---@param call jobq.script.Call
---@param state jobq.Await
---@param job jobq.script.Job
function awaits.watch_for_circle(call, state, job)
  if job.header.grouped and call.settings.ordered or redis.call("HEXISTS", job.key, "jobq:lineage") == 1 then
    state.may_circle = true
    messages.post(call, circle_id(state), {}, { parent = job.id }, call.now + CIRCLE_CHECK)
  end
end

--- Puts the endings of a small await into its state, so that a replay reads them with the steps.
---@param await jobq.script.Await
local function inline_endings(await)
  local state = await.state
  if state.total <= MAX_INLINE_CHILDREN and state.bytes <= MAX_INLINE_BYTES then
    state.endings = checkpoints.page(await.held, await.number .. ".", 1, state.total)
  end
end

---@param state jobq.Await
---@return string
local function mark_of(state)
  if not protocol.is_over(state) then
    return MARK.waiting
  elseif state.rest == "cancelled" and state.mark ~= MARK.failed then
    return MARK.cancelled
  end
  return (state.failed == 0 or state.partial) and MARK.done or MARK.failed
end

---@param call jobq.script.Call
---@param await jobq.script.Await
function awaits.save(call, await)
  local held, state = await.held, await.state
  if protocol.is_over(state) then
    messages.remove(call, ask_id(state))
    if state.may_circle then
      messages.remove(call, circle_id(state))
      state.may_circle = nil
    end
    if not state.final and (state.partial or state.failed == 0) then
      state.final = true
      inline_endings(await)
    end
  end
  if state.final then
    redis.call("HSET", held.key, "open", (open_numbers(held):gsub(" " .. await.number .. " ", " ")))
  end
  local mark = mark_of(state)
  if mark ~= state.mark then
    state.mark = mark
    checkpoints.restamp(held, await.number, protocol.stamp(mark, mark == MARK.waiting and 0 or call.now))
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
---@param job jobq.script.Job the parent
---@return boolean
function awaits.seal(call, await, job)
  local state = await.state
  local has_to_wait = not protocol.is_over(state)
  state.sealed = true
  if has_to_wait then
    awaits.watch_for_circle(call, state, job)
  end
  awaits.save(call, await)
  if has_to_wait then
    local body = { since = call.now, round = state.round, parent = job.id }
    messages.post(call, ask_id(state), state.targets, body, call.now + awaits.FIRST_ASK)
  end
  return has_to_wait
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
---@param sent_at number by the clock of its partition
---@return boolean is_news
local function count_ending(state, position, ending, before, sent_at)
  local is_done = ending:sub(1, 1) == protocol.ENDING.done
  if not is_done and before:sub(1, 1) == protocol.ENDING.retried and sent_at <= before:sub(2) + 0 then
    return false
  end
  local had_ended = before ~= "" and protocol.has_ended(before, state.round)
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
---@param sent_at number by the clock of their partition
function awaits.hear(call, await, positions, endings, sent_at)
  local state, held, words, count, bytes = await.state, await.held, {}, 0, 0
  local known, fields = awaits.endings(await, state.final and {} or positions)
  for i = 1, #fields do
    local ending, before = endings[i], known[i] or ""
    if count_ending(state, positions[i], ending, before, sent_at) then
      if held.bytes + bytes + #ending > protocol.MAX_BYTES then
        ending = cut_short(state, ending)
      end
      words[count + 1], words[count + 2] = fields[i], ending
      count = count + 2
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

--- Waits again for dead children that are about to be retried. The caller saves the await.
---@param call jobq.script.Call
---@param await jobq.script.Await
---@param positions string[]
---@param since string a time of their partition's after their deaths, word of which may still be on its way
function awaits.reopen(call, await, positions, since)
  local state, words, bytes, is_reopened = await.state, {}, 0, {}
  local known, fields = awaits.endings(await, positions)
  for i, field in ipairs(fields) do
    local before = known[i] or ""
    if before:sub(1, 1) ~= protocol.ENDING.done then
      state.failed = state.failed - (protocol.has_ended(before, state.round) and 1 or 0)
      words[#words + 1], words[#words + 2] = field, protocol.ENDING.retried .. since
      bytes = bytes + #words[#words] - #before
      is_reopened[positions[i] + 0] = true
    end
  end
  for i = #(state.failures or {}), 1, -1 do
    if is_reopened[state.failures[i]] then
      table.remove(state.failures, i)
    end
  end
  commands.variadic("HSET", await.held.key, words)
  checkpoints.grow(await.held, bytes)
  state.bytes = state.bytes + bytes
  state.reopened = call.now
end

--- Returns the await that a blocked job waits at.
---@param held jobq.script.Checkpoints
---@return jobq.script.Await?
function awaits.pending(held)
  local pending
  for number in open_numbers(held):gmatch("%d+") do
    local await = awaits.read(held, number)
    if await.state.sealed and not protocol.is_over(await.state) then
      pending = await
    end
  end
  return pending
end

--- Cancels an await's live children. Unless the parent is gone, their family stays open, so that it can be retried.
---@param call jobq.script.Call
---@param state jobq.Await
---@param body {stays_open?: boolean}
function awaits.cancel_children(call, state, body)
  local round = body.stays_open and state.round or 0
  local id = messages.id(protocol.MESSAGE.cancel, state.family, messages.LEAST_WEIGHT, round)
  messages.post(call, id, state.targets, body)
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
    awaits.cancel_children(call, await.state, {})
    await.state.final = true
    awaits.give_up(call, await, "cancelled")
  end
end

return awaits
