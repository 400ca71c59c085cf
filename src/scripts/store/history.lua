-- Samples a partition's totals, depth and waiting time into rings of a fixed size, at no cost for each job.
-- History is never worth failing a call for, so its keys may be refused or have the wrong type.
local buckets = require("jobq.protocol.buckets")
local numbers = require("store.numbers")
local waiting = require("store.waiting")

local history = {}

local INTERVAL = 10 -- This many seconds are also the finest span's step.

--- Updates the bucket of each span that holds a time.
---@param call jobq.script.Call
---@param time number seconds
---@param update fun(bucket: table)
local function each_bucket(call, time, update)
  for _, span in ipairs(buckets.SPANS) do
    local number = math.floor(time / span.step)
    local key, slot = call.keys.history .. span.name, numbers.digits(number % span.size)
    local bucket = buckets.parse(redis.pcall("HGET", key, slot))
    if not bucket or bucket.number ~= number then
      bucket = buckets.new(number)
    end
    update(bucket)
    redis.pcall("HSET", key, slot, buckets.format(bucket))
  end
end

---@param call jobq.script.Call
---@return {queued: number, done: number, failed: number}
local function read_totals(call)
  local queued, done, retried, died = unpack(redis.call("HMGET", call.keys.meta, "queued", "done", "retried", "died"))
  local failed = (tonumber(retried) or 0) + (tonumber(died) or 0)
  return { queued = tonumber(queued) or 0, done = tonumber(done) or 0, failed = failed }
end

---@param last string|false the field `sampled` of `meta`
---@return number? time
---@return table<string, number> totals
local function parse_sampled(last)
  local time, queued, done, failed = (last or ""):match("^(%d+) (%d+) (%d+) (%d+)$")
  return tonumber(time), { queued = tonumber(queued) or 0, done = tonumber(done) or 0, failed = tonumber(failed) or 0 }
end

--- Adds to a bucket what has happened since a sample.
---@param bucket table
---@param since {seconds: number, before: table, counts: table, depth: number}
local function add_since(bucket, since)
  bucket.seconds = bucket.seconds + since.seconds
  for name, before in pairs(since.before) do
    bucket[name] = bucket[name] + math.max(since.counts[name] - before, 0)
  end
  bucket.least = math.min(bucket.least or since.depth, since.depth)
end

--- Returns what has happened since the last sample, as a bucket whose number is that sample's time.
---@param call jobq.script.Call
---@return string
function history.unsampled(call)
  local now = math.floor(call.now / 1e6)
  local time, before = parse_sampled(redis.call("HGET", call.keys.meta, "sampled"))
  local bucket, counts = buckets.new(time or now), read_totals(call)
  local seconds = math.max(now - bucket.number, 0)
  add_since(
    bucket,
    { seconds = seconds, before = time and before or counts, counts = counts, depth = waiting.count(call) }
  )
  return buckets.format(bucket)
end

--- Does nothing if this interval has its sample.
---@param call jobq.script.Call
---@param last string|false the field `sampled` of `meta`
function history.sample(call, last)
  local now = math.floor(call.now / 1e6)
  local time, before = parse_sampled(last)
  if not call.partition.shape or time and math.floor(time / INTERVAL) == math.floor(now / INTERVAL) then
    return
  end
  local counts = read_totals(call)
  local sampled = string.format("%d %d %d %d", now, counts.queued, counts.done, counts.failed)
  if type(redis.pcall("HSET", call.keys.meta, "sampled", sampled)) == "table" then
    return
  end
  local depth, age = waiting.count(call), waiting.oldest_age(call) / 1000
  local since = { seconds = now - (time or now), before = before, counts = counts, depth = depth }
  -- What was counted since the last sample belongs to that sample's buckets, and a new queue's first jobs to these.
  if time and now > time or not time and counts.done + counts.failed == 0 then
    each_bucket(call, time or now, function(bucket)
      add_since(bucket, since)
    end)
  end
  each_bucket(call, now, function(bucket)
    bucket.waiting = math.max(bucket.waiting, depth)
    bucket.least = math.min(bucket.least or depth, depth)
    bucket.oldest_age = math.max(bucket.oldest_age, age)
  end)
end

return history
