-- One page of a group's jobs, as entries/list.lua gives a queue's.
local followups = require("store.followups")
local grouped = require("features.groups.ready")
local groups = require("features.groups.state")
local jobs = require("store.jobs")
local listing = require("store.listing")
local page = require("store.page")
local paging = require("store.paging")
local parked = require("features.groups.parked")

---@type jobq.script.Finder
local function ready_job(call, member)
  return jobs.live(call, grouped.id_of(member))
end

---@type jobq.script.Finder
local function timed_job(call, entry)
  local id, is_followup = parked.parse(entry)
  return (is_followup and followups.read or jobs.live)(call, id)
end

---@param call jobq.script.Call
---@param state "waiting"|"delayed"|"blocked"|"all"
---@param cursor string
---@param limit string
---@param name string
local function run(call, state, cursor, limit, name)
  if not groups.are_used(call) then
    return { {}, "", {} }
  end
  local keys = groups.of(call).keys
  local timed = { [keys.timed .. name] = timed_job }
  local function sources(began)
    local blocked = paging.sorted({ sets = { [keys.blocked .. name] = jobs.live }, up_to = "+inf" })
    if state == "delayed" then
      return { paging.sorted({ sets = timed, above = call.stamp, up_to = "+inf" }) }
    elseif state == "blocked" then
      return { blocked }
    end
    local ready = paging.sorted({ sets = { [keys.ready .. name] = ready_job }, up_to = "+inf" })
    local found = listing.sources(call, { ready }, timed, state == "all" and "+inf" or began)
    if state == "all" then
      table.insert(found, blocked)
    end
    return found
  end
  return page.read(call, {
    cursor = cursor,
    limit = limit + 0,
    state = state ~= "all" and state or nil,
    sources = sources,
    includes = function(job)
      return job.group == name
    end,
  })
end

return { mode = "change", may_only_read = true, run = run }
