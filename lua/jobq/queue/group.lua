-- A queue's groups: q:groups, and the object that q:group returns.
local check = require("jobq.util.check")
local control = require("jobq.queue.control")
local core = require("jobq.core")
local cursor = require("jobq.storage.cursor")
local list = require("jobq.queue.list")
local pages = require("jobq.storage.pages")
local settings = require("jobq.queue.settings")

local group = { methods = {} }

local COUNT = check.or_false(check.whole(1))
local OVERRIDES = {
  concurrency = COUNT,
  rate = check.or_false(settings.RATE),
  max_waiting = COUNT,
  weight = check.or_false(check.whole(1, 1000)),
}
local FIGURES = { "waiting", "delayed", "blocked", "running", "paused", "oldest_age", "throttled_until" }
local CURSOR = { method = "groups", first_part = 0, last_part = 0, position = "^%-?%d+:[%w_.-]+$" }

---@class jobq.Group
---@field name string
---@field _partitions jobq.Partitions
local Group = {}
Group.__index = Group

local methods = {}

---@param self jobq.Group
---@param changes table<string, number|false> as they are stored
---@return true? ok
---@return string? message
---@return string? code
local function change(self, changes)
  local words = { self.name, settings.to_text(changes) }
  local reply, message, code =
    self._partitions:call({ script = "configure_group", words = words, group = self.name, intent = "force" })
  if not reply then
    return nil, message, code
  end
  return true
end

---@param options table
---@return table given
function group.check_overrides(options)
  return check.options(check.value(options, check.table, "the settings"), OVERRIDES)
end

---@param self jobq.Group
---@param options table
function methods.configure(self, options)
  local given = group.check_overrides(options)
  local stored = { concurrency = given.concurrency, max_waiting = given.max_waiting, weight = given.weight }
  stored.rate, stored.per = settings.split_rate(given.rate)
  return change(self, stored)
end

---@param self jobq.Group
function methods.pause(self)
  return change(self, { paused = 1 })
end

---@param self jobq.Group
function methods.resume(self)
  return change(self, { paused = false, throttled = false })
end

--- Times are in seconds.
---@class jobq.GroupState
---@field waiting integer
---@field delayed integer
---@field blocked integer
---@field running integer
---@field paused boolean
---@field oldest_age number
---@field own table<string, any> its overrides, as they are stored
---@field ordered? boolean
---@field head? string the id that the others are behind, or that is next
---@field held? boolean it is ordered, and its head is running or waits for another run
---@field full? boolean it is running as many jobs as it may
---@field throttled_for? number
---@field throttled_until? number
---@field rate_wait? number
---@field now number Redis's clock

--- The group's figures, its overrides, and what holds it up.
---@param self jobq.Group
---@return jobq.GroupState?
---@return string? message
---@return string? code
function group.state(self)
  local reply, message, code = self._partitions:call({ script = "group", words = { self.name }, group = self.name })
  if not reply then
    return nil, message, code
  end
  local state = core.unpack(reply)
  for _, time in ipairs({ "oldest_age", "throttled_for", "rate_wait", "now" }) do
    state[time] = (state[time] or 0) / 1e6
  end
  if state.throttled_for > 0 then
    state.throttled_until = state.now + state.throttled_for
  end
  return state
end

---@param self jobq.Group
function methods.stats(self)
  local state, message, code = group.state(self)
  if not state then
    return nil, message, code
  end
  local figures = {}
  for _, name in ipairs(FIGURES) do
    figures[name] = state[name]
  end
  return figures
end

---@param self jobq.Group
---@param options? {cursor?: string, limit?: integer}
function methods.list(self, options)
  local from, limit = list.options(options)
  return list.page(self._partitions, { state = "all", group = self.name, cursor = from, limit = limit })
end

--- The waiting jobs go last, since one of the others could otherwise become ready in between and stay.
---@param self jobq.Group
function methods.purge(self)
  local total = 0
  for _, state in ipairs({ "blocked", "delayed", "waiting" }) do
    local count, message, code = control.purge(self._partitions, state, self.name)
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

---@param reply table[]
---@return jobq.Row[]
local function to_rows(reply)
  local rows = {}
  for i, item in ipairs(reply) do
    local name, ready, position, waiting, running, paused, throttled = (table.unpack or unpack)(item)
    rows[i] = { position = position, score = -ready, member = name }
    if waiting then
      rows[i].entry = { name = name, waiting = waiting, running = running, paused = paused == 1 }
      rows[i].entry.throttled_until = throttled and throttled / 1e6
    end
  end
  return rows
end

--- Only groups whose names contain `text`. A page looks at about `reach` groups, so it can be short, or empty.
---@alias jobq.GroupSearch {text: string, reach: integer, only?: "paused"|"held"}

--- One page of a queue's groups, or of those that a search finds.
---@param queue jobq.Queue
---@param from? string a cursor
---@param limit integer
---@param search? jobq.GroupSearch
---@return table[]? groups
---@return string? cursor_or_message
---@return string? code
function group.find(queue, from, limit, search)
  local partitions = queue._partitions
  local start, message, code = cursor.read(from, CURSOR)
  if not start then
    return nil, message, code
  end
  local function words(position)
    if search then
      return { position, limit, search.text, math.ceil(search.reach / #partitions.list), search.only }
    end
    return { position, limit, "", limit }
  end
  local page
  page, message, code =
    pages.merged(partitions, { script = "groups", words = words, rows = to_rows, rounds = 1 }, start, limit)
  if not page then
    return nil, message, code
  end
  return page.entries, page.cursor
end

---@param self jobq.Queue
---@param options? {cursor?: string, limit?: integer}
function group.methods.groups(self, options)
  return group.find(self, list.options(options))
end

return group
