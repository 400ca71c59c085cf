-- The ready jobs as sources for read/list.lua, in the order of their fetch. Those of groups come last, oldest first.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local list = require("lib.ready.list")
local paging = require("lib.paging")
local partition = require("lib.partition")
local positions = require("jobq.protocol.positions")
local ranked = require("lib.ready.ranked")
local running = require("lib.running")
local waiting = require("lib.waiting")
local keys = partition.keys

local SEARCHED_PER_ENTRY = 100 -- Passing this many entries in a search costs about as much as listing one.
local CHUNK = 32
local NEARBY = 1000

local function ranked_job(member)
  return jobs.live(ranked.id_of(member))
end

local function listed_job(id, index)
  local job, live, searched = jobs.read(id, keys.details .. id), list.is_live(id, index)
  if searched then
    return live and job and not waiting.is_unlisted(job) and job or nil, index / SEARCHED_PER_ENTRY
  end
  return job or partition.foreign == "bare" and { id = id, key = keys.absent, raw = true } or nil
end

--- Finds the index that an entry has by now. If it has been fetched, so have all before it, and that is 0.
---@param id string
---@param index number where it was
---@param ready_at number of its job, which tells it from a later entry of the id; 0 if it had no job or no time
---@return number
local function find_again(id, index, ready_at)
  local job, stale = jobs.read(id, keys.details .. id), list.count_stale(id)
  local is_same = job and jobs.ready_at(job) == ready_at and not running.holder(id) and not waiting.is_unlisted(job)
  if is_same and stale == 0 then -- A search from the head is slow in a long list, and mostly not needed.
    local first = math.max(index - NEARBY, 0)
    for i, entry in ipairs(list.range(first, index - first + 1)) do
      if entry == id then
        return first + i - 1
      end
    end
  end
  if is_same then
    return redis.call("LPOS", keys.queue, id, "RANK", stale + 1) or 0
  elseif stale == 0 and ready_at ~= 0 then
    return 0
  end
  -- It is stale, or another program's. Only jobs that were handed back can have moved it further from the head.
  local found = redis.call("LPOS", keys.queue, id, "COUNT", stale, "MAXLEN", index + 1 + (stale > 0 and NEARBY or 0))
  while found[2] and found[#found] > index do
    found[#found] = nil
  end
  return found[#found] or 0
end

--- A position in the list is "INDEX:READY_AT:ID".
---@type jobq.script.Source
local function listed(position)
  local was, ready_at, anchor = position:match("^(%d%d?%d?%d?%d?%d?%d?%d?%d?%d?):(%d+):(.+)$")
  local first = was and find_again(positions.unescape(anchor), was + 0, ready_at + 0) or 0
  local chunk, taken = {}, 0
  return function()
    if taken == #chunk then
      first, chunk, taken = first + taken, list.range(first + taken, CHUNK), 0
    end
    local id, index = chunk[taken + 1], first + taken
    taken = taken + 1
    return id
      and {
        position = function()
          local time = jobs.ready_at((listed_job(id, index))) or 0
          return clock.digits(index) .. ":" .. clock.digits(time) .. ":" .. positions.escape(id)
        end,
        job = function()
          return listed_job(id, index)
        end,
      }
  end
end

local function grouped_job(member)
  return jobs.live(require("lib.ready.grouped").id_of(member))
end

---@param group? string only this one's jobs
---@return jobq.script.Source[]
return function(group)
  if group then
    return { paging.sorted({ sets = { [partition.group_keys.ready .. group] = grouped_job }, up_to = "+inf" }) }
  end
  local sets = { [keys.ranked] = ranked_job }
  local all_ready = partition.group_keys and { [partition.group_keys.all_ready] = jobs.live }
  return {
    paging.sorted({ sets = sets, up_to = "0" }),
    listed,
    paging.sorted({ sets = sets, above = "0", up_to = "+inf" }),
    paging.sorted({ sets = all_ready or {}, up_to = "+inf" }),
  }
end
