-- The way to the cluster slot that has all the limiters of a prefix.
local Partition = require("jobq.storage.partition")
local TAG = require("jobq.protocol.limiters").TAG
local core = require("jobq.core")
local keys = require("jobq.protocol.keys")

local home = {}

local NUMBER = Partition.slot_of(TAG)
local MAX_LISTED = 1000

---@class jobq.LimiterKey
---@field limiter string
---@field key? string
---@field held integer
---@field waiting integer
---@field throttled_until? number

---@alias jobq.LimiterTotals {limiter: string, held: integer, waiting: integer, granted: integer, waits: integer}

---@param router jobq.Router
---@param entry string
---@param words (string|number)[]
---@return jobq.Request
function home.request(router, entry, words)
  local known = keys.of(keys.meta(router.config.prefix, TAG))
  return Partition.bare_request(entry, NUMBER, { known.meta, known.absent }, words)
end

---@param fields string[] those of the hash `meta`, and their values, in turn
---@return jobq.LimiterTotals[] by name
local function read_totals(fields)
  local by_name, totals = {}, {}
  for i = 1, #fields, 2 do
    local figure, name = fields[i]:match("^(%l+):(.+)$")
    if name and not by_name[name] then
      by_name[name] = { limiter = name, held = 0, waiting = 0, granted = 0, waits = 0 }
      table.insert(totals, by_name[name])
    end
    if name then
      by_name[name][figure] = tonumber(fields[i + 1])
    end
  end
  table.sort(totals, function(a, b)
    return a.limiter < b.limiter
  end)
  return totals
end

--- Reads the busiest keys and each limiter's totals, or else one gate.
---@param router jobq.Router
---@param count integer
---@param gate? string
---@return {now: number, keys: jobq.LimiterKey[], limiters: jobq.LimiterTotals[]}?
---@return string? message
---@return string? code
function home.read(router, count, gate)
  local packed, message, code =
    router:call(home.request(router, "limiter_stats", { math.min(count, MAX_LISTED), gate }))
  if not packed then
    return nil, message, code
  end
  local reply, found = core.unpack(packed), {}
  for i, row in ipairs(reply.keys) do
    found[i] = { limiter = row[1], key = row[2] ~= "" and row[2] or nil, held = row[3], waiting = row[4] }
    found[i].throttled_until = row[5] and row[5] / 1e6
  end
  return { now = reply.now / 1e6, keys = found, limiters = read_totals(reply.totals or {}) }
end

return home
