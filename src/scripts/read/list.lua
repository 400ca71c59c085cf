-- One page of q:list. A state's jobs come from several sources in turn. A cursor is "" at the start, and then
-- "BEGAN:SOURCE:POSITION", with the time of the first page.
--
-- ARGV: schema, state, cursor, limit, a group or "", and perhaps "places" to get a cursor for each record.
-- With a group, the state is "waiting", "delayed" or "both".
-- Returns {records, the next cursor or "", those cursors}.
local clock = require("lib.clock")
local jobs = require("lib.jobs")
local listing = require("lib.listing")
local paging = require("lib.paging")
local partition = require("lib.partition")
local positions = require("jobq.protocol.positions")
local records = require("lib.records")
local script = require("lib.script")
local keys = partition.keys

local MAX_PAGE_KIB, SHORT_PAGE_KIB = 4096, 64
local state, limit, now = ARGV[2], tonumber(ARGV[4]), clock.stamp
local group, wants_places = ARGV[5] ~= "" and ARGV[5] or nil, ARGV[6]
local budget = limit + 1000 -- A page looks at this many entries, stale ones included.
local began, first_source, position = ARGV[3]:match("^(%d+):(%d+):(.*)$")
began = clock.digits(math.min(tonumber(began) or clock.now, clock.now))

local function under(prefix)
  return function(id)
    local job = jobs.read(id, prefix .. id)
    return job and (job.state or state) == state and job or nil
  end
end

--- A hash has no order, so each page picks the lowest ids from its position on. The workers' room bounds their number.
---@type jobq.script.Source
local function running_jobs(from)
  local lowest, ids, highest, i = positions.unescape(from), {}, nil, 0
  for _, id in ipairs(redis.call("HKEYS", keys.running)) do
    if id >= lowest and not (highest and id > highest) then
      ids[#ids + 1] = id
    end
    if #ids > 2 * budget then
      table.sort(ids)
      ids, highest = { unpack(ids, 1, budget + 1) }, ids[budget + 1]
    end
  end
  table.sort(ids)
  return function()
    i = i + 1
    local id = ids[i]
    return id
      and {
        position = function()
          return positions.escape(id)
        end,
        job = function()
          return jobs.live(id)
        end,
      }
  end
end

---@return table<string, function> sets those of the jobs that wait for a time or for a run
local function timed_sets()
  if not group then
    return { [keys.delayed] = jobs.live, [keys.followups] = under(keys.followup) }
  end
  return {
    [partition.group_keys.timed .. group] = function(entry)
      local id, is_followup = require("lib.groups.parked").parse(entry)
      return is_followup and jobs.read(id, keys.followup .. id) or not is_followup and jobs.live(id) or nil
    end,
  }
end

---@return jobq.script.Source[]
local function sources()
  local timed = timed_sets()
  if state == "waiting" or state == "both" then
    local all = require("lib.ready.pages")(group)
    for i, source in ipairs(all) do
      all[i] = listing.without_moved(source)
    end
    timed[keys.listing] = listing.job
    all[#all + 1] = paging.sorted({ sets = timed, up_to = state == "both" and "+inf" or began })
    return all
  elseif state == "delayed" then
    return { paging.sorted({ sets = timed, above = now, up_to = "+inf" }) }
  elseif state == "blocked" then
    local blocked = partition.workflow_keys and { [partition.workflow_keys.blocked] = jobs.live }
    return { blocked and paging.sorted({ sets = blocked, up_to = "+inf" }) }
  elseif state == "running" then
    return { running_jobs }
  elseif state == "dead" then
    require("lib.dead").prune()
    return { paging.sorted({ sets = { [keys.dead] = under(keys.dead_job) }, up_to = "+inf", descending = true }) }
  end
  local kept = { [keys.kept .. state] = under(keys.finished) }
  return { paging.sorted({ sets = kept, above = now, up_to = "+inf", descending = true }) }
end

local page, places, kib = {}, {}, 0

---@param job jobq.script.Job?
---@return boolean fits false if it is left for the next page
local function add(job)
  if job and not job.elsewhere and (not group or job.group == group) then
    local record = records.of(job, state == "both" and records.waiting_state(job) or state)
    for _, text in ipairs(record[3]) do
      kib = kib + #text / 1024
    end
    kib = kib + (record[5] and #record[5][1] / 1024 or 0)
    if page[1] and (records.size == "brief" or records.size and kib > SHORT_PAGE_KIB) then
      return false
    end
    page[#page + 1] = record
  end
  return true
end

script.open()
partition.present.listing = partition.read("ZCARD", keys.listing) > 0
local all = (not group or partition.group_keys) and sources() or {}
for number = math.max(tonumber(first_source) or 1, 1), #all do
  for entry in all[number](position or "") do
    local has_room, job, work = #page < limit and kib < MAX_PAGE_KIB and budget > 0, nil, nil
    if has_room then
      job, work = entry.job()
    end
    if not (has_room and add(job)) then
      if state == "waiting" or state == "both" then
        listing.keep_open(began)
      end
      return { page, began .. ":" .. number .. ":" .. entry.position(), places }
    elseif wants_places and #places < #page then
      places[#page] = began .. ":" .. number .. ":" .. entry.position()
    end
    budget = budget - 1 - (work or 0)
  end
  position = nil
end
return { page, "", places }
