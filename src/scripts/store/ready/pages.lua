-- The ready jobs as sources of pages, in the order of their fetch. Those that features keep come last.
local heads = require("store.ready.heads")
local jobs = require("store.jobs")
local list = require("store.ready.list")
local numbers = require("store.numbers")
local optional = require("store.optional")
local paging = require("store.paging")
local positions = require("jobq.protocol.positions")
local running = require("store.running")
local waiting = require("store.waiting")

local pages = {}

local SEARCHED_PER_ENTRY = 100 -- Passing this many entries in a search costs about as much as listing one.
local CHUNK = 32
local NEARBY = 1000

---@type jobq.script.Finder
local function ranked_job(call, member)
  return jobs.live(call, heads.id_of(member))
end

---@param call jobq.script.Call
---@param id string
---@param index number
---@return jobq.script.Job?
---@return number? work
local function listed_job(call, id, index)
  local job = jobs.read(call, id, call.keys.details .. id)
  local is_live, searched = list.is_live(call, id, index)
  if not searched then
    return job or (call:ask("listed_job", id))
  end
  local work = index / SEARCHED_PER_ENTRY
  if is_live and job and not waiting.is_unlisted(call, job) then
    return job, work
  end
  return nil, work
end

--- Finds the index that an entry has by now. If it has been fetched, so have all before it, and that is 0.
---@param call jobq.script.Call
---@param id string
---@param index number where it was
---@param ready_at number of its job, which tells it from a later entry of the id; 0 if it had no job or no time
---@return number
local function find_again(call, id, index, ready_at)
  local key, stale = call.keys.queue, list.count_stale(call, id)
  local job = jobs.read(call, id, call.keys.details .. id)
  local is_same = job
    and jobs.ready_at(job) == ready_at
    and not running.holder(call, id)
    and not waiting.is_unlisted(call, job)
  if is_same and stale == 0 then -- A search from the head is slow in a long list, and mostly not needed.
    local first = math.max(index - NEARBY, 0)
    for i, entry in ipairs(list.range(call, first, index - first + 1)) do
      if entry == id then
        return first + i - 1
      end
    end
  end
  if is_same then
    return redis.call("LPOS", key, id, "RANK", stale + 1) or 0
  elseif stale == 0 and ready_at ~= 0 then
    return 0
  end
  -- It is stale, or another program's. Only jobs that were handed back can have moved it further from the head.
  local found = redis.call("LPOS", key, id, "COUNT", stale, "MAXLEN", index + 1 + (stale > 0 and NEARBY or 0))
  while found[2] and found[#found] > index do
    found[#found] = nil
  end
  return found[#found] or 0
end

--- A position in the list is "INDEX:READY_AT:ID".
---@type jobq.script.Source
local function listed(call, position)
  local was, ready_at, anchor = position:match("^(%d%d?%d?%d?%d?%d?%d?%d?%d?%d?):(%d+):(.+)$")
  local first = was and find_again(call, positions.unescape(anchor), was + 0, ready_at + 0) or 0
  local chunk, taken = {}, 0
  return function()
    if taken == #chunk then
      first = first + taken
      chunk = list.range(call, first, CHUNK)
      taken = 0
    end
    local id, index = chunk[taken + 1], first + taken
    taken = taken + 1
    if not id then
      return nil
    end
    return {
      position = function()
        local time = jobs.ready_at((listed_job(call, id, index))) or 0
        return numbers.digits(index) .. ":" .. numbers.digits(time) .. ":" .. positions.escape(id)
      end,
      job = function()
        return listed_job(call, id, index)
      end,
    }
  end
end

---@param call jobq.script.Call
---@return jobq.script.Source[]
function pages.sources(call)
  local key = optional.find(call, "ranked")
  local sets = key and { [key] = ranked_job } or {}
  return call:filter("ready_sources", {
    paging.sorted({ sets = sets, up_to = "0" }),
    listed,
    paging.sorted({ sets = sets, above = "0", up_to = "+inf" }),
  })
end

return pages
