-- Acting on jobs that are in a queue.
local Relay = require("jobq.queue.relay")
local by_id = require("jobq.queue.by_id")
local check = require("jobq.util.check")
local log = require("jobq.util.log")
local retry_children = require("jobq.queue.retry_children")

local control = { methods = {} }
local methods = control.methods

local PURGEABLE = check.one_of("waiting", "delayed", "blocked", "dead")
local FILTER = { name = check.string, error = check.string }
local CONFLICTS = {
  conflict = "the job '%s' has a live copy",
  undone = "the job '%s' cannot run again: its undos, or those of a child that it needs, have been enqueued",
}
local CHILD_REFUSALS = {
  parent_ended = "has gone on without it, or has ended",
  parent_must_retry = "has failed for more than this child: retry the parent",
  parent_running = "is running: try again when that run has ended",
}

--- Retries one dead child.
---@param partitions jobq.Partitions
---@param id string
---@param petitions jobq.Petitions
---@return true? ok
---@return string? message
---@return string? code
local function retry_child(partitions, id, petitions)
  local tally = { changed = 0 }
  local ok, message, code = retry_children(partitions.router, { petitions }, tally)
  for reason, text in pairs(CHILD_REFUSALS) do
    if tally[reason] then
      return nil, ("the job '%s' is a child, and its parent %s"):format(log.printable(id), text), "conflict"
    end
  end
  return ok, message, code
end

--- Calls a script on the job of one id, and delivers the messages that this leaves for its parent or children.
---@param queue jobq.Queue
---@param given any
---@param what string what would be missing
---@param call jobq.Call without its id and words
local function change_job(queue, given, what, call)
  return by_id.run(queue, given, what, function(partitions, id)
    call.id = id
    call.words = { id }
    call.asked = {}
    local reply, message, code = partitions:call(call)
    -- Only one partition's reply is returned, so any of the others may have messages too.
    if reply == "posted" or reply == "ok" and call.asked[2] then
      for _, partition in ipairs(call.asked) do
        Relay.drain(partitions.router, partition)
      end
    elseif type(reply) == "table" then
      return retry_child(partitions, id, reply)
    elseif CONFLICTS[reply] then
      return nil, CONFLICTS[reply]:format(log.printable(id)), "conflict"
    end
    return reply and reply ~= "not_found", message, code
  end)
end

---@param self jobq.Queue
---@param id string|integer
function methods.cancel(self, id)
  return change_job(self, id, "live job", { script = "cancel", receipt = true, on_all = true })
end

---@param self jobq.Queue
---@param id string|integer
function methods.retry(self, id)
  return change_job(self, id, "dead job", { script = "retry", receipt = true })
end

---@param self jobq.Queue
---@param id string|integer
function methods.forget(self, id)
  return change_job(self, id, "marker", { script = "forget", on_all = true })
end

---@param self jobq.Queue
---@param id string|integer
function methods.delete(self, id)
  return change_job(self, id, "dead or kept job", { script = "delete", receipt = true, on_all = true })
end

---@param self jobq.Queue
---@param given string|integer
function methods.promote(self, given)
  return by_id.run(self, given, "job", function(partitions, id)
    local reply, message, code = partitions:call({ script = "promote", words = { id }, id = id, receipt = true })
    if type(reply) == "string" and reply ~= "not_found" then
      return nil, ("the job '%s' is %s, not delayed"):format(log.printable(id), reply), "conflict"
    end
    return reply and reply ~= "not_found", message, code
  end)
end

--- Walks with a script that changes a bounded number of jobs at each call, and counts them.
---@param partitions jobq.Partitions
---@param call jobq.Call
---@param progress? fun(count: integer)
---@return integer? count
---@return string? message
---@return string? code
function control.change_many(partitions, call, progress)
  local count = 0
  local has_posted = false
  call.receipt = true
  local ok, message, code = partitions:walk(call, function(reply, position)
    count = count + reply[1]
    has_posted = has_posted or reply[3] == "posted"
    if has_posted and reply[2] == "" then
      local partition = call.group and partitions:of_group(call.group) or partitions.list[position]
      Relay.drain(partitions.router, partition or partitions.list[1])
    end
    if progress then
      progress(count)
    end
    return true
  end)
  if not ok then
    return nil, message, code
  end
  return count
end

---@param filter? {name?: string, error?: string}
---@return string[]
local function filter_words(filter)
  local only = check.options(filter, FILTER)
  return { only.name and "=" .. only.name or "", only.error and "=" .. only.error or "" }
end

--- Returns how many jobs a bulk change has changed, and by reason how many it has skipped, if any.
---@param tally table<string, integer>
---@return integer count
---@return table<string, integer>? skipped
local function split_tally(tally)
  local skipped = {}
  for reason, count in pairs(tally) do
    if reason ~= "changed" and count > 0 then
      skipped[reason] = count
    end
  end
  if next(skipped) then
    return tally.changed, skipped
  end
  return tally.changed
end

--- Children come last, because a parent that is retried too then runs all of its failed ones again.
---@param self {_partitions: jobq.Partitions}
---@param filter? {name?: string, error?: string}
function methods.retry_dead(self, filter)
  local partitions, tally, petitions = self._partitions, { changed = 0, conflict = 0, undone = 0 }, {}
  local call = { script = "retry_dead", words = filter_words(filter), receipt = true }
  local ok, message, code = partitions:walk(call, function(reply)
    tally.changed = tally.changed + reply[1]
    tally.conflict = tally.conflict + reply[3]
    tally.undone = tally.undone + reply[5]
    petitions[#petitions + 1] = reply[4] or nil
    return true
  end)
  if ok then
    ok, message, code = retry_children(partitions.router, petitions, tally)
  end
  if not ok then
    return nil, message, code
  end
  return split_tally(tally)
end

---@param partitions jobq.Partitions
---@param words string[]
local function promote_all(partitions, words)
  local tally = { changed = 0, asleep = 0, not_in_backoff = 0 }
  local ok, message, code = partitions:walk({ script = "promote_all", words = words, receipt = true }, function(reply)
    tally.changed = tally.changed + reply[1]
    tally.asleep = tally.asleep + reply[3]
    tally.not_in_backoff = tally.not_in_backoff + reply[4]
    return true
  end)
  if not ok then
    return nil, message, code
  end
  return split_tally(tally)
end

---@param self jobq.Queue
---@param filter? {name?: string, error?: string}
function methods.promote_all(self, filter)
  return promote_all(self._partitions, filter_words(filter))
end

--- Makes every delayed job due, sleeping ones too, as if their time had passed.
---@param partitions jobq.Partitions
function control.skip_time(partitions)
  return promote_all(partitions, { "", "", "sleeps" })
end

--- Removes the jobs in one state: all of them, or one group's.
---@param partitions jobq.Partitions
---@param state string
---@param group? string
---@param progress? fun(count: integer)
function control.purge(partitions, state, group, progress)
  check.value(state, PURGEABLE, "the state")
  local call = { script = group and "purge_group" or "purge", words = { state, group }, group = group }
  return control.change_many(partitions, call, progress)
end

---@param self jobq.Queue
---@param state string
function methods.purge(self, state)
  return control.purge(self._partitions, state)
end

return control
