-- One page of q:list. Returns {records, the next cursor or "", each record's cursor if those were asked for}.
-- A walk through the waiting jobs leaves a note; see store/listing.lua.
local dead = require("store.dead")
local jobs = require("store.jobs")
local kept = require("store.kept")
local lease = require("store.lease")
local listing = require("store.listing")
local numbers = require("store.numbers")
local page = require("store.page")
local pages = require("store.ready.pages")
local paging = require("store.paging")
local positions = require("jobq.protocol.positions")
local waiting = require("store.waiting")

local RANK_DIGITS = 16

--- A hash has no order, so each page picks the earliest fetches from its position on. The workers' room bounds their
--- number.
---@param most number that one page can look at
---@return jobq.script.Source
local function running_jobs(most)
  return function(call, position)
    local lowest, places, highest = positions.unescape(position), {}, nil
    local holders, ranks = redis.call("HGETALL", call.keys.running), {}
    for i = 1, #holders, 2 do
      local holder = holders[i + 1]
      ranks[holder] = ranks[holder] or numbers.rank(lease.fetched_at(call, holder))
      local place = ranks[holder] .. holders[i]
      if place >= lowest and not (highest and place > highest) then
        places[#places + 1] = place
      end
      if #places > 2 * most then
        table.sort(places)
        highest = places[most + 1]
        places = { unpack(places, 1, most + 1) }
      end
    end
    table.sort(places)
    local taken = 0
    return function()
      taken = taken + 1
      local place = places[taken]
      if not place then
        return nil
      end
      return {
        position = function()
          return positions.escape(place)
        end,
        job = function()
          return jobs.live(call, place:sub(RANK_DIGITS + 1))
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
