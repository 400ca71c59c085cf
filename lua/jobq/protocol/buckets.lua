-- The spans of a queue's history, and their buckets as docs/format.md has them. The scripts embed this file too.
local buckets = {}

--- Each span is a ring of `size` buckets of `step` seconds.
buckets.SPANS = {
  { name = "recent", step = 10, size = 60 },
  { name = "hour", step = 60, size = 60 },
  { name = "day", step = 900, size = 96 },
  { name = "week", step = 7200, size = 84 },
}

---@class jobq.Bucket
---@field number number its start in seconds, divided by the span's step
---@field seconds number in which the three counts were made
---@field queued number
---@field done number
---@field failed number
---@field waiting number the peak
---@field oldest_age number the peak, in milliseconds
---@field least? number of waiting jobs, at its samples and at the next one after them

---@param number number
---@return jobq.Bucket
function buckets.new(number)
  return { number = number, seconds = 0, queued = 0, done = 0, failed = 0, waiting = 0, oldest_age = 0 }
end

---@param stored any
---@return jobq.Bucket?
function buckets.parse(stored)
  local number, seconds, queued, done, failed, waiting, oldest_age, least =
    string.match(type(stored) == "string" and stored or "", "^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+) ?(%d*)")
  return number
    and {
      number = number + 0,
      seconds = seconds + 0,
      queued = queued + 0,
      done = done + 0,
      failed = failed + 0,
      waiting = waiting + 0,
      oldest_age = oldest_age + 0,
      least = tonumber(least) or waiting + 0,
    }
end

---@param b jobq.Bucket
---@return string
function buckets.format(b)
  local counts = string.format("%d %d %d %d %d", b.number, b.seconds, b.queued, b.done, b.failed)
  return string.format("%s %d %d %d", counts, b.waiting, b.oldest_age, b.least or b.waiting)
end

return buckets
