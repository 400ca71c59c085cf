-- Samples a partition's totals, depth and waiting time into rings of a fixed size, at no cost for each job.
-- History is never worth failing a script for, so its keys may be refused or have the wrong type.
local clock = require("lib.clock")
local keys = require("lib.partition").keys

local history = {}

local INTERVAL = 10 -- seconds, and the finest span's step

--- Updates the bucket of each span that holds a time.
---@param time number seconds
---@param update fun(bucket: table)
local function each_bucket(time, update)
  local buckets = require("jobq.protocol.buckets")
  for _, span in ipairs(buckets.SPANS) do
    local number = math.floor(time / span.step)
    local key, slot = keys.history .. span.name, clock.digits(number % span.size)
    local bucket = buckets.parse(redis.pcall("HGET", key, slot))
    bucket = bucket and bucket.number == number and bucket or buckets.new(number)
    update(bucket)
    redis.pcall("HSET", key, slot, buckets.format(bucket))
  end
end

--- Does nothing if this interval has its sample.
function history.sample()
  local now, last = math.floor(clock.now / 1e6), redis.call("HGET", keys.meta, "sampled")
  local time, queued, done, failed = (last or ""):match("^(%d+) (%d+) (%d+) (%d+)$")
  if time and math.floor(time / INTERVAL) == math.floor(now / INTERVAL) then
    return
  end
  require("lib.totals").write()
  local meta = redis.call("HMGET", keys.meta, "shape", "queued", "done", "retried", "died")
  local function total(position)
    return tonumber(meta[position]) or 0
  end
  local totals = { queued = total(2), done = total(3), failed = total(4) + total(5) }
  local sampled = string.format("%d %d %d %d", now, totals.queued, totals.done, totals.failed)
  if not meta[1] or type(redis.pcall("HSET", keys.meta, "sampled", sampled)) == "table" then
    return
  end
  if time and now > time + 0 then -- What was counted since the last sample belongs to that sample's buckets.
    each_bucket(time + 0, function(bucket)
      bucket.seconds = bucket.seconds + now - time
      for name, before in pairs({ queued = queued, done = done, failed = failed }) do
        bucket[name] = bucket[name] + math.max(totals[name] - before, 0)
      end
    end)
  end
  local waiting = require("lib.waiting")
  local depth, age = waiting.count(), waiting.oldest_age() / 1000
  each_bucket(now, function(bucket)
    bucket.waiting, bucket.oldest_age = math.max(bucket.waiting, depth), math.max(bucket.oldest_age, age)
  end)
end

return history
