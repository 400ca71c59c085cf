-- A queue's groups: q:groups, and the object that q:group returns.
local check = require("jobq.util.check")
local core = require("jobq.core")
local inspect = require("jobq.queue.inspect")
local log = require("jobq.util.log")
local record = require("jobq.storage.record")
local settings = require("jobq.queue.settings")
local storage = require("jobq.storage.groups")

local group = { methods = {} }

local COUNT = check.or_false(check.whole(1))
local OVERRIDES = {
  concurrency = COUNT,
  rate = check.or_false(settings.RATE),
  max_waiting = COUNT,
  weight = check.or_false(check.whole(1, 1000)),
}

---@class jobq.Group
---@field name string
---@field _partitions jobq.Partitions
local Group = {}
Group.__index = Group

local methods = {}

---@param self jobq.Group
---@param options table
function methods.configure(self, options)
  local given = check.options(check.value(options, check.table, "the settings"), OVERRIDES)
  local stored = { concurrency = given.concurrency, max_waiting = given.max_waiting, weight = given.weight }
  stored.rate, stored.per = settings.split_rate(given.rate)
  return storage.change(self._partitions, self.name, stored)
end

---@param self jobq.Group
function methods.pause(self)
  return storage.change(self._partitions, self.name, { paused = 1 })
end

---@param self jobq.Group
function methods.resume(self)
  return storage.change(self._partitions, self.name, { paused = false })
end

--- The group's figures, its overrides as `configure` takes them, and what holds it up. Times are in seconds.
---@param self jobq.Group
---@return jobq.GroupState?
---@return string? message
---@return string? code
function group.state(self)
  local state, message, code = storage.state(self._partitions, self.name)
  if state then
    state.oldest_age, state.throttled_for = state.oldest_age / 1e6, (state.throttled_for or 0) / 1e6
    state.rate_wait = (state.rate_wait or 0) / 1e6
    state.own.rate, state.own.per = settings.join_rate(state.own.rate, state.own.per), nil
  end
  return state, message, code
end

--- Says why a group starts no job now or, given the id of one that is waiting, why it does not start that one.
---@param state jobq.GroupState from group.state
---@param id? string
---@return string? reason
function group.why_waiting(state, id)
  if state.paused then
    return "its group is paused"
  elseif state.throttled_for > 0 then
    return ("its group is throttled for %.1f s more"):format(state.throttled_for)
  elseif state.ordered and state.head and state.head ~= id and (id or state.held) then
    return ("its group is ordered, and it is behind the job '%s'"):format(log.printable(state.head))
  elseif state.full then
    return ("its group is full, with %d running"):format(state.running)
  elseif state.rate_wait > 0 then
    return ("its group's rate allows no job for %.1f s more"):format(state.rate_wait)
  end
end

---@param self jobq.Group
function methods.stats(self)
  local s, message, code = group.state(self)
  if not s then
    return nil, message, code
  end
  return { waiting = s.waiting, delayed = s.delayed, running = s.running, paused = s.paused, oldest_age = s.oldest_age }
end

---@class jobq.GroupPage
---@field state "waiting"|"delayed"|"both"
---@field cursor? string
---@field limit integer
---@field verbatim? boolean the jobs are for display only

--- One page of a group's jobs.
---@param self jobq.Group
---@param page jobq.GroupPage
---@return jobq.Record[]? jobs
---@return string? cursor_or_message
---@return string? code
function group.page(self, page)
  local options = { state = page.state, cursor = page.cursor, limit = page.limit }
  options.to_record = page.verbatim and record.verbatim or nil
  local found, message, code = storage.jobs(self._partitions, self.name, options)
  if not found then
    return nil, message, code
  end
  return found.jobs, found.cursor
end

---@param self jobq.Group
---@param options? {cursor?: string, limit?: integer}
function methods.list(self, options)
  local page = check.options(options, inspect.PAGE)
  return group.page(self, { state = "both", cursor = page.cursor, limit = math.floor(page.limit or 100) })
end

---@param self jobq.Group
---@param state "waiting"|"delayed"
---@param progress? fun(count: integer)
function group.purge(self, state, progress)
  return storage.purge(self._partitions, self.name, state, progress)
end

--- The delayed jobs go first, since one of them could otherwise come due in between and stay.
---@param self jobq.Group
function methods.purge(self)
  local total = 0
  for _, state in ipairs({ "delayed", "waiting" }) do
    local count, message, code = group.purge(self, state)
    if not count then
      return nil, message, code
    end
    total = total + count
  end
  return total
end

check.methods(Group, methods)

---@param self jobq.Queue
---@param given string|integer
---@return jobq.Group?
---@return string? message
---@return string? code
function group.methods.group(self, given)
  local name, message, code = core.check_id(given, "group")
  if not name then
    return nil, message, code
  end
  return (setmetatable({ name = name, _partitions = self._partitions }, Group))
end

--- One page of a queue's groups, or of those that a search finds.
---@param queue jobq.Queue
---@param cursor? string
---@param limit integer
---@param search? jobq.GroupSearch
function group.find(queue, cursor, limit, search)
  return storage.page(queue._partitions, cursor, limit, search)
end

---@param self jobq.Queue
---@param options? {cursor?: string, limit?: integer}
function group.methods.groups(self, options)
  local page = check.options(options, inspect.PAGE)
  local found, message, code = group.find(self, page.cursor, math.floor(page.limit or 100))
  if not found then
    return nil, message, code
  end
  return found.groups, found.cursor
end

return group
