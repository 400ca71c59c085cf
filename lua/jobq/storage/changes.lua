-- The scripts that act on jobs and schedules. Each returns false if it finds nothing to act on, and on a failure nil,
-- a message and a code.
local Relay = require("jobq.storage.relay")
local core = require("jobq.core")
local cron_zone = require("jobq.util.cron").zone
local hash_tags = require("jobq.storage.hash_tags")
local log = require("jobq.util.log")
local status = require("jobq.storage.status")
local zone = require("jobq.util.zone")

local changes = {}

---@param script string
---@param method "change"|"request" of the partition
---@param copies "all"|"newest" where an id is in groups on several partitions
---@return fun(partitions: jobq.Partitions, id: string): boolean?, string?, string?
local function on_job(script, method, copies)
  return function(partitions, id)
    local asked = {}
    local function build(partition)
      asked[#asked + 1] = partition
      return partition[method](partition, script, { id })
    end
    local reply, message, code = partitions:with_schema("read", function(deadline)
      return partitions:call_holders(id, build, { deadline = deadline, on_all = copies == "all" })
    end)
    for _, partition in ipairs((reply == "posted" or reply == "ok" and asked[2]) and asked or {}) do
      Relay.drain(partitions.router, partition)
    end
    if reply == "conflict" then
      return nil, ("the job '%s' has a live copy"):format(log.printable(id)), "conflict"
    end
    return reply and reply ~= "not_found", message, code
  end
end

changes.cancel = on_job("cancel", "change", "all")
changes.retry = on_job("retry", "change", "newest")
changes.forget = on_job("forget", "request", "all")
changes.delete = on_job("delete", "change", "all")

---@param partitions jobq.Partitions
---@param id string
function changes.promote(partitions, id)
  local reply, message, code = partitions:call(id, function(partition)
    return partition:change("promote", { id })
  end)
  if type(reply) == "string" and reply ~= "not_found" then
    return nil, ("the job '%s' is %s, not delayed"):format(log.printable(id), reply), "conflict"
  end
  return reply and reply ~= "not_found", message, code
end

--- Runs a script's bounded steps to their end on every partition. Each step has a deadline of its own.
---@param partitions jobq.Partitions
---@param script string
---@param words string[] after the cursor
---@param progress? fun(count: integer)
local function run_in_steps(partitions, script, words, progress)
  local count, i, cursor, has_posted = 0, 1, "", false
  while partitions.list[i] do
    local reply, message, code = partitions:call_at(i, function(partition)
      return partition:change(script, { cursor, words[1], words[2] })
    end)
    if not reply then
      return nil, message, code
    end
    count, cursor, has_posted = count + reply[1], reply[2], has_posted or reply[3] == "posted"
    if has_posted and cursor == "" then
      Relay.drain(partitions.router, partitions.list[i] or partitions.list[1])
    end
    i = cursor == "" and i + 1 or i
    if progress then
      progress(count)
    end
  end
  return count
end

---@param script string
---@return fun(partitions: jobq.Partitions, only: {name?: string, error?: string}): integer?, string?, string?
local function on_matching(script)
  return function(partitions, only)
    local words = { only.name and "=" .. only.name or "", only.error and "=" .. only.error or "" }
    return run_in_steps(partitions, script, words)
  end
end

changes.retry_dead = on_matching("retry_dead")
changes.promote_all = on_matching("promote_all")

---@param partitions jobq.Partitions
---@param state string
---@param progress? fun(count: integer)
function changes.purge(partitions, state, progress)
  return run_in_steps(partitions, "purge", { state }, progress)
end

---@param partitions jobq.Partitions
---@param timing string
---@param cron? string as the caller wrote it
---@param encoded_job string with the schedule's key as its id
function changes.schedule(partitions, timing, cron, encoded_job)
  local offsets, problem, name = "", nil, cron_zone(timing) ---@type string?, string?, string?
  if name then
    offsets, problem = zone.offsets(name)
  end
  if not offsets then
    return nil, problem, "invalid"
  end
  local words = core.job_words(encoded_job)
  local refusal, why = hash_tags.job_refusal(partitions, words[1], core.job_group(encoded_job))
  if refusal then
    return nil, refusal, why
  end
  local job = core.pack(words, "the schedule") -- Some servers limit the words of a request.
  local stored, message, code = partitions:call(nil, function(partition)
    local request = partition:request("schedule", { timing, cron or "", offsets, job })
    request.writes = true
    return request
  end, "force")
  if stored == "partitioned" then
    return nil, "a schedule cannot have option 'group' on a queue of several partitions", "invalid"
  elseif stored == 0 then
    return nil, "a queue is limited to 1,000 schedules", "too_big"
  elseif not stored then
    return nil, message, code
  end
  return true
end

--- Stores a time zone's offsets as this machine has them. Returns what kept it from doing so.
---@param partitions jobq.Partitions
---@param name string
---@return string? problem
function changes.renew_zone(partitions, name)
  local offsets, problem = zone.offsets(name)
  local in_use, message = partitions.router:call(partitions.list[1]:request("renew_zone", { name, offsets or "" }))
  return message or in_use == 1 and problem or nil
end

---@param partitions jobq.Partitions
---@param key string
function changes.unschedule(partitions, key)
  local reply, message, code = partitions:call(nil, function(partition)
    return partition:change("unschedule", { key })
  end)
  return reply and reply ~= "not_found", message, code
end

---@param partitions jobq.Partitions
---@param key string
---@return string|false|nil id of the new job
---@return string? message
---@return string? code
function changes.run_schedule(partitions, key)
  local reply, message, code = partitions:call(nil, function(partition)
    return partition:change("run_schedule", { key })
  end)
  if type(reply) ~= "table" then
    return reply and false, message, code
  elseif not status.ACCEPTED[reply[2]] then
    return nil, status.refusal(reply[2], reply[1], partitions.name)
  end
  return reply[1]
end

return changes
