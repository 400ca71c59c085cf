-- A queue's dead jobs by cause: their name, and their message with its variable parts masked.
local core = require("jobq.core")
local dead = require("jobq.storage.dead")

local errors = {}

local MASK, MARK = "<*>", "\1" -- MARK stands for the mask while neighbouring ones are joined
local UUID = ("%x"):rep(8) .. ("%-" .. ("%x"):rep(4)):rep(3) .. "%-" .. ("%x"):rep(12)
local LONG_HEX = "^" .. ("%x"):rep(8) .. "%x*$"

---@param run string of hex digits and colons
---@return string?
local function mask_ipv6(run)
  local address, colon = run:match("^(.*%x)(:?)$")
  return address and (address:find("::", 1, true) or select(2, address:gsub(":", "")) >= 5) and MARK .. colon or nil
end

---@param word string
---@return string?
local function mask_word(word)
  if not word:find("%d") then
    return #word >= 8 and word:find(LONG_HEX) and MARK or nil
  end
  local noun = word:match("^(%a%l%l%l+)%d+$") -- as in "order42"
  return noun and noun:find("%X") and noun .. MARK or MARK
end

--- What is masked, in order: a text that the message must hold, a pattern and its replacement.
--- A quote after a letter is an apostrophe. Each pattern starts at a frontier, which keeps its time linear.
local RULES = {
  { '"', '\\"', "" },
  { '"', '"[^"]*"', MARK },
  { "'", "%f[%w']'[^']*'", MARK },
  { "'", MARK .. "%w+'", MARK },
  { "`", "`[^`]*`", MARK },
  { "://", "%f[%w]%w+://%S*[^%s.,:;)]", MARK },
  { "@", "%f[%w._%%+'\128-\255-][%w._%%+'\128-\255-]+@[%w.\128-\255-]*%w", MARK },
  { "-", UUID, MARK },
  { ":", "%f[%w:][%x:]+%f[^%w:]", mask_ipv6 },
  { "", "%w+", mask_word },
  { "-", "%f[%w\1-]%-" .. MARK, MARK },
}

--- Numbers, ids, addresses and quoted values become <*>. The place where Lua raised the error stays.
---@param message string
---@return string
function errors.mask(message)
  local place = message:match("^%S+%.lua:%d+: ") or ""
  local rest = message:sub(#place + 1):gsub(MARK, "?")
  for _, rule in ipairs(RULES) do
    rest = rest:find(rule[1], 1, true) and rest:gsub(rule[2], rule[3]) or rest
  end
  return place .. rest:gsub("\1[\1.,:/_+-]*\1", MARK):gsub(MARK, MASK)
end

--- What the jobs of one group have in common.
---@param job {name?: string, error?: string}
---@return string cause a digest
---@return string pattern
function errors.cause(job)
  local name, pattern = job.name or "", errors.mask(job.error or "")
  return core.sha1(#name .. ":" .. name .. pattern), pattern
end

---@class jobq.ErrorGroup
---@field cause string
---@field name string
---@field pattern string
---@field jobs jobq.DeadJob[] the last to die first
---@field count integer
---@field id string of the job that died last
---@field error string that job's message
---@field last_at number

---@param group table
local function summarize(group)
  table.sort(group.jobs, function(a, b)
    return a.died > b.died or a.died == b.died and a.id < b.id
  end)
  local last = group.jobs[1]
  group.count, group.id, group.error, group.last_at = #group.jobs, last.id, last.error, last.died / 1e6
end

--- Largest first.
---@param queue jobq.Queue
---@param most? integer read only about this many of the newest dead jobs
---@return jobq.ErrorGroup[]? groups
---@return string? message
---@return string? code
function errors.groups(queue, most)
  local groups, by_cause = {}, {}
  local ok, message, code = dead.scan(queue._partitions, most, function(jobs)
    for _, job in ipairs(jobs) do
      local cause, pattern = errors.cause(job)
      if not by_cause[cause] then
        by_cause[cause] = { cause = cause, name = job.name, pattern = pattern, jobs = {} }
        groups[#groups + 1] = by_cause[cause]
      end
      table.insert(by_cause[cause].jobs, job)
    end
    return true
  end)
  if not ok then
    return nil, message, code
  end
  for _, group in ipairs(groups) do
    summarize(group)
  end
  table.sort(groups, function(a, b)
    if a.count ~= b.count then
      return a.count > b.count
    end
    return a.last_at > b.last_at or a.last_at == b.last_at and a.id < b.id
  end)
  return groups
end

--- Which dead jobs somebody means. Without a field, there is no such bound.
---@class jobq.DeadSelection
---@field cause? string
---@field first? integer the earliest and
---@field last? integer the latest `died` that they saw
---@field count? integer how many they saw

--- How many jobs were changed, and how many were skipped for each reason.
---@alias jobq.DeadTally {changed: integer, later: integer, unseen: integer, conflict: integer, gone: integer}

--- Retries or deletes the selected jobs. One that dies again meanwhile is left alone.
---@param queue jobq.Queue
---@param change "retry"|"delete"
---@param selection jobq.DeadSelection
---@return jobq.DeadTally? tally
---@return string? message
---@return string? code
function errors.change(queue, change, selection)
  local tally, taken = { changed = 0, later = 0, unseen = 0, conflict = 0, gone = 0 }, 0
  local ok, message, code = dead.scan(queue._partitions, nil, function(jobs, position)
    local chosen = {}
    for _, job in ipairs(jobs) do
      if not selection.cause or errors.cause(job) == selection.cause then
        if job.died > (selection.last or math.huge) then
          tally.later = tally.later + 1
        elseif job.died < (selection.first or 0) or taken == selection.count then
          tally.unseen = tally.unseen + 1
        else
          chosen[#chosen + 1], taken = job, taken + 1
        end
      end
    end
    if not chosen[1] then
      return true
    end
    local counts, message, code = dead.change(queue._partitions, position, change, chosen)
    for name, count in pairs(counts or {}) do
      tally[name] = tally[name] + count
    end
    return counts and true, message, code
  end)
  if not ok then
    return nil, ("stopped after %d of the jobs: %s"):format(tally.changed, message), code
  end
  tally.gone = tally.gone + (selection.count or taken) - taken
  return tally
end

local REASONS = {
  { "later", "died after the list was shown" },
  { "unseen", "had not been counted" },
  { "conflict", "had a live copy" },
  { "due", "had come due already" },
  { "gone", "had been retried or removed already" },
}

--- A sentence on the jobs that were skipped, if any were.
---@param tally table<string, integer>
---@return string?
function errors.skipped(tally)
  local clauses = {}
  for _, reason in ipairs(REASONS) do
    clauses[#clauses + 1] = (tally[reason[1]] or 0) > 0 and ("%d that %s"):format(tally[reason[1]], reason[2]) or nil
  end
  return clauses[1] and ("Skipped %s."):format(table.concat(clauses, ", and "))
end

return errors
