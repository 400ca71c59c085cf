-- One page of q:list. A state's jobs come from several sources in turn, and a cursor is "SOURCE:POSITION".
--
-- ARGV: schema, state, cursor, limit. Returns {records, the next cursor or ""}.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local partition = require("lib.partition")
local records = require("lib.records")
local script = require("lib.script")
local keys = partition.keys

local MAX_PAGE_KIB = 4096
local state, limit, now = ARGV[2], tonumber(ARGV[4]), clock.stamp
local budget = limit + 1000 -- A page looks at this many entries, stale ones included.

--- A source gives up to `count` entries from a position on, and the job that an entry stands for.
---@class jobq.script.Source
---@field read fun(from: number, count: number): string[]
---@field job fun(entry: string, position: number): jobq.script.Job?, number? also the extra work, in entries

--- Gives the members with a score above `low`, up to `high`. They are read by rank, which is as fast at any depth.
---@return jobq.script.Source
local function range(key, low, high, job, order)
  local reverse = order == "descending"
  local function read(from, count)
    local below = low and redis.call("ZCOUNT", key, "-inf", low) or 0
    local size = redis.call("ZCOUNT", key, "-inf", high) - below
    local first = (reverse and 0 or below) + from
    local last = first + math.min(count, size - from) - 1
    return last >= first and redis.call(reverse and "ZREVRANGE" or "ZRANGE", key, first, last) or {}
  end
  return { read = read, job = job }
end

local function under(prefix)
  return function(id)
    local job = jobs.read(id, prefix .. id)
    return job and (job.state or state) == state and job or nil
  end
end

---@return jobq.script.Source[]
local function sources()
  local followup = under(keys.followup)
  if state == "waiting" then
    local all = require("lib.ready.pages")(range)
    all[#all + 1], all[#all + 2] = range(keys.delayed, nil, now, jobs.live), range(keys.followups, nil, now, followup)
    return all
  elseif state == "delayed" then
    return { range(keys.delayed, now, "+inf", jobs.live), range(keys.followups, now, "+inf", followup) }
  elseif state == "dead" then
    require("lib.dead").prune()
    return { range(keys.dead, nil, "+inf", under(keys.dead_job), "descending") }
  end
  return { range(keys.kept .. state, now, "+inf", under(keys.finished), "descending") }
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

script.open()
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
        return { page, (number - 1) .. ":" .. clock.digits(from) }
      end
      local job, work = all[number].job(entry, from)
      add(job)
      from, budget = from + 1, budget - 1 - (work or 0)
    end
  until #entries < count
  from = 0
end
return { page, "" }
