-- Groups take fair turns, each with its own order, rate and concurrency.
local commands = require("store.commands")
local group_upkeep = require("features.groups.upkeep")
local grouped = require("features.groups.ready")
local groups = require("features.groups.state")
local jobs = require("store.jobs")
local latest = require("features.groups.latest")
local letters = require("jobq.protocol.letters")
local paging = require("store.paging")
local parked = require("features.groups.parked")
local ready = require("store.ready")
local requests = require("transitions.requests")
local runs = require("features.groups.runs")
local turns = require("features.groups.turns")

local HASHES, SORTED_SETS = { "states", "running", "parked" }, { "turns", "sizes", "all_ready" }
local IS_PARKED = { delayed = true, followup = true, blocked = true }
local FOR_LACK_OF_ROOM = { [letters.STATUS.full] = true, [letters.STATUS.group_full] = true }
local ENDS_WITHOUT_SUCCESS = { dead = true, expired = true, cancelled = true, lost = true }

---@type jobq.script.Hooks
local on = { fields = { group = "jobq:group" } }

function on.check_keys(call)
  local keys = groups.of(call).keys
  for _, name in ipairs(HASHES) do
    commands.checked("HLEN", keys[name])
  end
  for _, name in ipairs(SORTED_SETS) do
    commands.checked("ZCARD", keys[name])
  end
end

function on.flush(call)
  if call.groups then
    groups.write(call)
  end
end

function on.left(call, move)
  local from = move.from
  if from == "running" then
    runs.release(call, move.ids)
  elseif IS_PARKED[from] then
    parked.remove(call, from, move.ids)
  end
end

--- An ordered group keeps its head when that has to run again, and releases it when that becomes ready or ends.
--- The ready jobs release it themselves as they join their group, unless they have lost it by damage. A head that gets
--- other arguments and a later start is a fresh job, for which the group does not wait.
function on.entering(call, move)
  local from, to = move.from, move.to
  if ENDS_WITHOUT_SUCCESS[to] then
    if from ~= "followup" and from ~= "new" then
      parked.release_heads(call, move.ids)
    end
    return
  elseif to == "running" or to == "done" or to == "taken" or to == "removed" then
    return
  end
  local released = {}
  for _, job in ipairs(move.jobs or {}) do
    if job.group and job.has_run and to ~= "followup" then
      parked.keep_head(call, job)
    end
    if job.group and IS_PARKED[to] then
      parked.add(call, to, job)
    end
    if job.is_fresh and to == "delayed" or not job.group and from == "delayed" and to == "ready" then
      released[#released + 1] = job.id
    end
  end
  if released[1] then
    parked.release_heads(call, released)
  end
end

function on.entered(call, move)
  if move.to == "running" then
    runs.start(call, move.ids)
  elseif move.from == "new" and move.to ~= "followup" and call.groups then
    call.groups.unplaced = {}
  end
end

function on.prepare(call, batch)
  local names = {}
  for i, request in ipairs(batch) do
    request.group = request.header.grouped and requests.value_of(request, "jobq:group")
    names[i] = request.group or false
  end
  groups.load(call, names)
end

function on.judges(call, batch)
  local is_bound = call.settings.ordered or call.settings.group_max_waiting
  for i = 1, #batch do
    local name = batch[i].group
    if name and (is_bound or groups.get(call, name).extras.own) then
      return true
    end
  end
end

--- Once a request of an ordered group has found no room, no later one may get past it or merge with one before it.
function on.held_back(call, request)
  if request.group and call.settings.ordered then
    local previous = call.groups.previous[request.group]
    call.groups.previous[request.group] = request
    return previous and FOR_LACK_OF_ROOM[previous.status or ""] and previous.status or nil
  end
end

function on.other_id(call, request)
  return request.header.in_turn and call.settings.ordered and latest.choose_id(call, request) or nil
end

function on.differs(_, copy, request)
  return copy.group ~= request.group
end

function on.refusal(call, request)
  local group = request.group and groups.get(call, request.group)
  local limit = group
    and (group.extras.own or call.settings.group_max_waiting)
    and groups.setting(call, group, "max_waiting")
  if group and limit and group.ready + group.timed + (call.groups.unplaced[group.name] or 0) >= limit then
    return letters.STATUS.group_full
  end
end

function on.rank(call, job)
  return job.group and groups.next_rank(call, job)
end

function on.created(call, job)
  if job.group then
    local unplaced = call.groups.unplaced
    unplaced[job.group] = (unplaced[job.group] or 0) + 1
    if not job.rank and call.settings.ordered then -- It gets its place when it is due, and is the latest request now.
      groups.next_rank(call, job)
    end
  end
end

function on.push_ready(call, list, place)
  return grouped.push(call, list, place)
end

function on.pop_ready(call, count, run_length)
  return turns.pop(call, count, run_length or 1)
end

function on.drain_ready(call, count)
  local ids = grouped.drain(call, count)
  return ids and { ids = ids }
end

function on.remove_ready(call, job)
  if job.group then
    grouped.remove(call, job)
    return true
  end
end

function on.holds_ready(_, job)
  return job.group
end

function on.waits_behind(call, job)
  local group = job.group and call.settings.ordered and groups.get(call, job.group)
  return group and group.extras.held and group.head ~= job.id and group.head or nil
end

function on.count_ready(call, count)
  return count + redis.call("ZCARD", groups.of(call).keys.all_ready)
end

function on.count_available(call, count)
  return count + turns.available(call)
end

function on.oldest_ready(call, ids)
  ids[#ids + 1] = redis.call("ZRANGE", groups.of(call).keys.all_ready, "0", "0")[1]
  return ids
end

function on.ready_sources(call, sources)
  sources[#sources + 1] = paging.sorted({ sets = { [groups.of(call).keys.all_ready] = jobs.live }, up_to = "+inf" })
  return sources
end

function on.spending(call, list)
  runs.add_spending(call, list)
end

function on.spent(call)
  runs.note_spent(call)
end

function on.refund(call, ids, start_by)
  runs.refund_rates(call, ids, start_by)
end

function on.throttle(call, job, time)
  if job.group then
    groups.throttle(call, job.group, time)
    return true
  end
end

function on.upkeep(call)
  group_upkeep.run(call)
end

function on.clock_went_back(call)
  group_upkeep.begin_sweep(call)
end

function on.synced(call, request, reply, count)
  if request.want and call.settings.ordered then
    reply.ordered = true
  end
  if count == 0 and not reply.limited and ready.count(call) > 0 then
    reply.limited = true
  end
end

function on.configured(call, changes)
  if changes:find("group_") or changes:find("ordered") then
    group_upkeep.begin_sweep(call)
  end
end

function on.stats(call, counts)
  table.insert(counts, "groups")
  table.insert(counts, redis.call("ZCARD", groups.of(call).keys.sizes))
  for _, flag in ipairs({ "paused", "held" }) do
    local count = tonumber(redis.pcall("ZCARD", groups.of(call).keys[flag])) or 0
    if count > 0 then
      table.insert(counts, flag .. "_groups")
      table.insert(counts, count)
    end
  end
end

--- A group's override or pause would be on the wrong partition after a change.
function on.is_bound(call)
  return redis.call("EXISTS", groups.of(call).keys.sizes) == 1
end

function on.timed_keys(call, keys)
  keys[#keys + 1] = groups.of(call).keys.timers
end

function on.fixed_keys(call, keys)
  for _, key in pairs(groups.of(call).keys) do
    keys[#keys + 1] = key
  end
end

return on
