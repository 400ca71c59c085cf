-- One page of q:list. Returns {records, the next cursor or "", each record's cursor if those were asked for}.
-- A walk through the waiting jobs leaves a note; see store/listing.lua.
local dead = require("store.dead")
local jobs = require("store.jobs")
local kept = require("store.kept")
local listing = require("store.listing")
local page = require("store.page")
local pages = require("store.ready.pages")
local paging = require("store.paging")
local positions = require("jobq.protocol.positions")
local waiting = require("store.waiting")

--- A hash has no order, so each page picks the lowest ids from its position on. The workers' room bounds their number.
---@param most number that one page can look at
---@return jobq.script.Source
local function running_jobs(most)
  return function(call, position)
    local lowest, ids, highest = positions.unescape(position), {}, nil
    for _, id in ipairs(redis.call("HKEYS", call.keys.running)) do
      if id >= lowest and not (highest and id > highest) then
        ids[#ids + 1] = id
      end
      if #ids > 2 * most then
        table.sort(ids)
        highest = ids[most + 1]
        ids = { unpack(ids, 1, most + 1) }
      end
    end
    table.sort(ids)
    local taken = 0
    return function()
      taken = taken + 1
      local id = ids[taken]
      if not id then
        return nil
      end
      return {
        position = function()
          return positions.escape(id)
        end,
        job = function()
          return jobs.live(call, id)
        end,
      }
    end
  end
end

--- Returns the range of a state whose jobs are ordered by a time.
---@param call jobq.script.Call
---@param state string
---@return jobq.script.Range
local function range_of(call, state)
  if state == "delayed" then
    return { sets = waiting.timed_sets(call), above = call.stamp, up_to = "+inf" }
  elseif state == "blocked" then
    return { sets = { [call.keys.blocked] = jobs.live }, up_to = "+inf" }
  end
  local range = state == "dead" and dead.range(call)
    or { sets = { [call.keys.kept .. state] = kept.read }, above = call.stamp, up_to = "+inf" }
  range.descending = true
  return range
end

---@param call jobq.script.Call
---@param state string
---@param cursor string
---@param limit string
---@param places? string any word, to get a cursor for each record
local function run(call, state, cursor, limit, places)
  local function sources(began)
    if state == "waiting" then
      return listing.sources(call, pages.sources(call), waiting.timed_sets(call), began)
    end
    return { state == "running" and running_jobs(limit + page.SPARE_ITEMS) or paging.sorted(range_of(call, state)) }
  end
  return page.read(call, {
    cursor = cursor,
    limit = limit + 0,
    state = state,
    sources = sources,
    wants_places = places ~= nil,
    includes = function(job)
      return (job.state or state) == state
    end,
  })
end

return { mode = "change", may_only_read = true, run = run }
