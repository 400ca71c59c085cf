-- Older releases marked a group's job that had to run alone by an "s" after its rank, and counted those in the group's
-- `solos`. They did not count a group's blocked jobs, nor look whether those wait in a circle, and had no
-- index of the groups that are paused or held up.
local jobs = require("store.jobs")
local numbers = require("store.numbers")
local paging = require("store.paging")

local groups = {}

local STEP = 300
local RANK_DIGITS = 16
local EXTRAS = 7 -- A group's state has its map of rare fields at this position.

--- Lets `change` alter the rare fields of a group's stored state.
---@param call jobq.script.Call
---@param name string
---@param change fun(extras: table)
local function change_extras(call, name, change)
  local key = call.keys.base .. "groups"
  local stored = redis.call("HGET", key, name)
  local state = stored and { cmsgpack.unpack(stored) } or { 0, 0, 0, 0, false, false, false }
  local extras = state[EXTRAS] or {}
  change(extras)
  state[EXTRAS] = next(extras) and extras or false
  redis.call("HSET", key, name, cmsgpack.pack(unpack(state)))
end

--- Makes suspects of a group's jobs that had to run alone. They are at its front, behind those of a higher priority.
--- It looks at one page, and notes in the group's `searched` how far it has got.
---@param call jobq.script.Call
---@param name string
---@param extras table the group's
---@return boolean has_more
local function unmark(call, name, extras)
  local key, count, first = call.keys.base .. "group:" .. name, extras.solos, extras.searched or 0
  local found = redis.call("ZRANGE", key, first, first + STEP - 1, "WITHSCORES")
  for i = 1, #found, 2 do
    local rank, id = found[i]:match("^(" .. ("%d"):rep(RANK_DIGITS) .. ")s(.*)$")
    local job = id and jobs.live(call, id)
    if id then
      redis.call("ZADD", key, found[i + 1], rank .. "-" .. id)
      redis.call("ZREM", key, found[i])
      count = count - 1
    end
    if job and not job.broken then
      jobs.set(call, job, { solo = false, suspects = 0 })
    end
  end
  local has_more = count > 0 and found[1] ~= nil
  change_extras(call, name, function(stored)
    stored.solos = has_more and count or nil
    stored.searched = has_more and first + STEP or nil
  end)
  return has_more
end

---@param call jobq.script.Call
---@param cursor string
---@return string? cursor
function groups.convert(call, cursor)
  local page = redis.call("HSCAN", call.keys.base .. "groups", cursor == "" and "0" or cursor, "COUNT", STEP)
  for i = 1, #page[2], 2 do
    local extras = select(EXTRAS, cmsgpack.unpack(page[2][i + 1]))
    if extras and extras.solos and unmark(call, page[2][i], extras) then
      return cursor
    end
    for _, flag in ipairs(extras and { "paused", "held" } or {}) do
      if extras[flag] then
        redis.call("ZADD", call.keys.base .. "group_" .. flag, "0", page[2][i])
      end
    end
  end
  return page[1] ~= "0" and page[1] or nil
end

---@param call jobq.script.Call
---@param cursor string
---@return string? cursor
function groups.count_blocked(call, cursor)
  local base, source = call.keys.base, paging.sorted({ sets = { [call.keys.blocked] = jobs.live }, up_to = "+inf" })
  local items, following = paging.take(call, source, cursor, STEP)
  for _, item in ipairs(items) do
    local job = item.job()
    local name = job and not job.broken and redis.call("HGET", job.key, "jobq:group")
    if job and name and redis.call("HSETNX", base .. "group_parked", "b" .. job.id, name) == 1 then
      redis.call("ZADD", base .. "group_blocked:" .. name, numbers.digits(item.score), job.id)
      redis.call("ZADD", base .. "group_sizes", "NX", "0", name)
      change_extras(call, name, function(extras)
        extras.blocked = (extras.blocked or 0) + 1
      end)
      redis.call("HSET", call.keys.meta, "recheck", "")
    end
  end
  return following ~= "" and following or nil
end

return groups
