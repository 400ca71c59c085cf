-- Says why a job has not started, and follows children, the heads of groups and earlier copies to what holds those up.
local Partitions = require("jobq.storage.partitions")
local by_id = require("jobq.queue.by_id")
local copies = require("jobq.queue.copies")
local group = require("jobq.queue.group")
local holds = require("jobq.queue.holds")
local list_children = require("jobq.queue.list_children")
local settings = require("jobq.queue.settings")
local stats = require("jobq.queue.stats")

local explain = { methods = {} }

local MAX_LINKS = 100

---@class jobq.Link: jobq.Hold
---@field queue string
---@field id string

--- A copy that is being explained.
---@class jobq.Subject
---@field partitions jobq.Partitions
---@field job jobq.Copy
---@field all jobq.Copy[] the copies of its id, newest first

--- Passes on a result, and raises a failure as a table, which `explain.copy` catches.
---@param result any
---@return any
local function must(result, message, code)
  if code then
    error({ message = message, code = code }, 0)
  end
  return result
end

--- Returns the oldest live copy of an id, which is the one that any other follows.
---@param partitions jobq.Partitions
---@param id string
---@return jobq.Subject?
local function find_live(partitions, id)
  local all = must(copies.of({ _partitions = partitions }, id)) or {}
  for i = #all, 1, -1 do
    if copies.LIVE[all[i].state] then
      return { partitions = partitions, job = all[i], all = all }
    end
  end
end

--- Returns a live child of a blocked job: one that is not running, if there is one.
---@param subject jobq.Subject
---@return jobq.Subject?
local function find_child(subject)
  local chosen
  for _, child in ipairs(must(list_children.unfinished({ _partitions = subject.partitions }, subject.job.id)) or {}) do
    if copies.LIVE[child.state] and (not chosen or chosen.state == "running") then
      chosen = child
    end
  end
  return chosen and find_live(Partitions.new(subject.partitions.router, chosen.queue), chosen.id)
end

--- Returns what holds a waiting copy up, and the copy that is the cause of that.
---@param subject jobq.Subject
---@return jobq.Hold
---@return jobq.Subject?
local function hold_of_waiting(subject)
  local partitions, job = subject.partitions, subject.job
  for _, other in ipairs(subject.all) do
    local has_begun = other.steps and copies.LIVE[other.state] or other.limiter
    if other ~= job and (other.state == "running" or has_begun) then
      local how = other.state == "running" and "is running" or other.steps and "has begun its steps" or "has begun"
      local message = ("Another copy of its id %s, and this one follows it."):format(how)
      return { reason = "followup", message = message }, { partitions = partitions, job = other, all = { other } }
    end
  end
  local state = job.group and must(group.state({ name = job.group, _partitions = partitions }))
  local hold = state and holds.of_group(state, job.id)
  if state and hold then
    return hold, hold.reason == "ordered" and find_live(partitions, state.head) or nil
  end
  local figures = must(stats.methods.stats({ _partitions = partitions }))
  local stored = must(settings.read(partitions, "read"))
  local share = stored.concurrency and partitions.list[2] and must(stats.share_of(partitions, job, stored.concurrency))
  return holds.of_queue(figures, stored, share)
end

---@param subject jobq.Subject?
---@return jobq.Link[]
local function follow(subject)
  local links, is_seen = {}, {}
  while subject and #links < MAX_LINKS do
    local job, queue = subject.job, subject.partitions.name
    local name = ("%s %s %s"):format(queue, job.state, job.id)
    local hold, cause
    if is_seen[name] then -- This is a circle, which a worker is about to break.
      break
    elseif job.state == "waiting" then
      hold, cause = hold_of_waiting(subject)
    elseif job.state == "running" then
      hold = { reason = "running", message = "It is running." }
    else
      hold = holds.of_record(job)
      cause = job.reason == "children" and find_child(subject) or nil
    end
    is_seen[name] = true
    links[#links + 1] =
      { queue = queue, id = job.id, reason = hold.reason, message = hold.message, ends_at = hold.ends_at }
    subject = cause
  end
  return links
end

--- Explains one of an id's copies. The list is empty if that is running or has ended.
---@param queue jobq.Queue
---@param job jobq.Copy
---@param all jobq.Copy[] the copies of its id
---@return jobq.Link[]? links
---@return string? message
---@return string? code
function explain.copy(queue, job, all)
  if job.state == "running" or not copies.LIVE[job.state] then
    return {}
  end
  local ok, links = pcall(follow, { partitions = queue._partitions, job = job, all = all })
  if ok then
    return links
  elseif type(links) ~= "table" then
    error(links, 0)
  end
  local failure = links --[[@as table]]
  return nil, failure.message, failure.code
end

---@param self jobq.Queue
---@param given string|integer
function explain.methods.explain(self, given)
  return by_id.run(self, given, "job", function(_, id)
    local all, message, code = copies.of(self, id)
    if not (all and all[1]) then
      return false, message, code
    end
    return explain.copy(self, all[1], all)
  end)
end

return explain
