-- One page of q:list. A state's jobs come from several sources in turn, and a cursor is "SOURCE:POSITION".
--
-- ARGV: shape, state, cursor, limit. Returns {records, the next cursor or ""}.
local jobs = require("lib.jobs")
local line = require("lib.line")
local q = require("lib.queue")
local records = require("lib.records")
local keys = q.keys

local MAX_PAGE_KIB = 4096
local SEARCHED_PER_ENTRY = 100 -- passing this many in LPOS costs about as much as listing one
local state, limit, now = ARGV[2], tonumber(ARGV[4]), q.digits(q.now)
local budget = limit + 1000 -- entries to look at, stale ones included

--- A source gives up to `count` entries from a position on, and the copy that an entry stands for.
---@class jobq.script.Source
---@field read fun(from: number, count: number): string[]
---@field copy fun(entry: string, position: number): jobq.script.Job?

--- The members with a score above `low`, up to `high`. They are read by rank, which is as fast at any depth.
---@return jobq.script.Source
local function range(key, low, high, copy, reverse)
  local function read(from, count)
    local below = low and redis.call("ZCOUNT", key, "-inf", low) or 0
    local size = redis.call("ZCOUNT", key, "-inf", high) - below
    local first = (reverse and 0 or below) + from
    local last = first + math.min(count, size - from) - 1
    return last >= first and redis.call(reverse and "ZREVRANGE" or "ZRANGE", key, first, last) or {}
  end
  return { read = read, copy = copy }
end

local function under(prefix)
  return function(id)
    local job = jobs.read(id, prefix .. id)
    return job and (job.state or state) == state and job or nil
  end
end

local function ranked(member)
  return jobs.live(member:sub(line.RANK_DIGITS + 1))
end

local listed = {
  read = function(from, count)
    return redis.call("LRANGE", keys.queue, from, from + count - 1)
  end,
  copy = function(id, position)
    local stale, job = tonumber(redis.call("HGET", keys.stale, id)), jobs.read(id, keys.details .. id)
    if not stale then
      return job or q.foreign == "bare" and { id = id, key = keys.absent, raw = true } or nil
    elseif not job or line.is_unlisted(job) then
      return nil
    end
    budget = budget - position / SEARCHED_PER_ENTRY -- the live entry is the one after all the stale ones
    return redis.call("LPOS", keys.queue, id, "RANK", stale + 1, "MAXLEN", position + 1) and job or nil
  end,
}

---@return jobq.script.Source[]
local function sources()
  local followup = under(keys.followup)
  if state == "waiting" then
    return {
      range(keys.ranked, nil, "0", ranked),
      listed,
      range(keys.ranked, "0", "+inf", ranked),
      range(keys.delayed, nil, now, jobs.live),
      range(keys.followups, nil, now, followup),
    }
  elseif state == "delayed" then
    return { range(keys.delayed, now, "+inf", jobs.live), range(keys.followups, now, "+inf", followup) }
  elseif state == "dead" then
    require("lib.ending").prune_dead()
    return { range(keys.dead, nil, "+inf", under(keys.corpse), true) }
  end
  return { range(keys.kept .. state, now, "+inf", under(keys.finished), true) }
end

local page, kib = {}, 0

---@param job jobq.script.Job?
local function add(job)
  if job and not job.elsewhere then
    local record = records.of(job, state)
    page[#page + 1] = record
    for _, text in ipairs(record[3]) do
      kib = kib + #text / 1024
    end
  end
end

--- A hash has no order to resume from but its scan's: the cursor is "SCAN CURSOR:ENTRIES SKIPPED".
local function list_running(scan, skip)
  local reply = redis.call("HSCAN", keys.running, scan, "COUNT", limit)
  for i = skip + 1, #reply[2] / 2 do
    if #page >= limit or kib >= MAX_PAGE_KIB then
      return { page, scan .. ":" .. (i - 1) }
    end
    add(jobs.live(reply[2][2 * i - 1]))
  end
  return { page, reply[1] == "0" and "" or reply[1] .. ":0" }
end

q.open()
local first, from = ARGV[3]:match("^(%d+):(%d+)$")
from = from + 0
if state == "running" then
  return list_running(first, from)
end
local all = sources()
for number = tonumber(first) + 1, #all do
  repeat
    local count = limit - #page + 1
    local entries = all[number].read(from, count)
    for _, entry in ipairs(entries) do
      if #page >= limit or kib >= MAX_PAGE_KIB or budget <= 0 then
        return { page, (number - 1) .. ":" .. q.digits(from) }
      end
      add(all[number].copy(entry, from))
      from, budget = from + 1, budget - 1
    end
  until #entries < count
  from = 0
end
return { page, "" }
