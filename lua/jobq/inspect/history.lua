-- What a queue did over the last minutes, hour, day or week.
local buckets = require("jobq.protocol.buckets")

local history = { SPANS = buckets.SPANS }

local COUNTS = { queued = "queued_rate", done = "done_rate", failed = "failed_rate" }

local LEAST_SECONDS = 10 -- A rate is over this long at least.

--- A point has the counts `queued`, `done` and `failed`, each with its rate a second; the peaks `waiting` and
--- `oldest_age`; and `least`, the fewest jobs that waited. It lacks what is not known, and may be `estimated`.
---@class jobq.History
---@field span string
---@field step number seconds from one point to the next
---@field points table<string, number>[] oldest first
---@field newest? number which step since 1970 the last point is

---@param name string of a span
---@return jobq.History
function history.empty(name)
  local past = { span = name, points = {} }
  for _, span in ipairs(buckets.SPANS) do
    if span.name == name then
      past.step = span.step
      for i = 1, span.size do
        past.points[i] = {}
      end
    end
  end
  return past
end

---@param past jobq.History
---@param number number which step since 1970
---@return table<string, number>?
local function point_at(past, number)
  return past.points[#past.points - (past.newest - number)]
end

---@param point table<string, number>
---@param figures table<string, number>
local function add_figures(point, figures)
  for field, value in pairs(figures) do
    point[field] = field == "oldest_age" and math.max(point[field] or 0, value) or (point[field] or 0) + value
  end
end

--- A bucket's counts are those until the next sample. If that came some steps later, they are spread over those.
---@param past jobq.History
---@param bucket jobq.Bucket
local function add_bucket(past, bucket)
  local steps = math.max(math.min(math.floor(bucket.seconds / past.step), past.newest - bucket.number + 1), 1)
  for step = 1, point_at(past, bucket.number) and steps or 0 do
    local figures = step == 1
        and { waiting = bucket.waiting, least = bucket.least, oldest_age = bucket.oldest_age / 1000 }
      or {}
    for count, rate in pairs(COUNTS) do
      figures[count] = math.floor(bucket[count] * step / steps) - math.floor(bucket[count] * (step - 1) / steps)
      figures[rate] = bucket[count] / math.max(bucket.seconds, LEAST_SECONDS)
    end
    add_figures(assert(point_at(past, bucket.number + step - 1)), figures)
  end
end

--- Only workers and open pages take samples. Jobs that waited at one have piled up since the oldest of them came.
---@param past jobq.History
local function estimate_gaps(past)
  local before, last = { waiting = 0 }, 0
  for i, point in ipairs(past.points) do
    if point.waiting then
      local start = math.max(i - math.floor(point.oldest_age / past.step) - 1, last > 0 and last or -math.huge)
      local base = start == last and math.min(before.waiting, point.least) or 0
      for j = math.max(start + 1, last + 1), point.least > 0 and i - 1 or 0 do
        local waiting = math.floor(base + (point.least - base) * (j - start) / (i - start) + 0.5)
        local age = math.max(point.oldest_age - (i - j) * past.step, 0)
        add_figures(past.points[j], { waiting = waiting, least = waiting, oldest_age = age, estimated = 1 })
      end
      before, last = point, i
    end
  end
end

--- Adds one queue's history to that of several. Their peaks within one step may have come one after another, so the
--- sum's peak is the most that certainly waited together: one queue's peak, and the fewest of the others.
---@param sum jobq.History
---@param past jobq.History
function history.add(sum, past)
  sum.newest = sum.newest or past.newest
  for i, point in ipairs(past.points) do
    local total = point_at(sum, past.newest - #past.points + i)
    if total then
      local peak = point.waiting and math.max((total.waiting or 0) + point.least, (total.least or 0) + point.waiting)
      add_figures(total, point)
      total.waiting = peak or total.waiting
    end
  end
end

--- Returns a partition's buckets, with what has happened since its last sample.
---@param reply table
---@param step number
---@return table<number, jobq.Bucket> by number
local function read_buckets(reply, step)
  local found, since = {}, assert(buckets.parse(reply[3]))
  for position = 2, #reply[2], 2 do
    local bucket = buckets.parse(reply[2][position])
    found[bucket and bucket.number or 0] = bucket
  end
  local last = found[math.floor(since.number / step)]
  if last then
    for _, field in ipairs({ "seconds", "queued", "done", "failed" }) do
      last[field] = last[field] + since[field]
    end
    last.least = math.min(last.least, since.least)
    last.waiting = math.max(last.waiting, since.seconds < LEAST_SECONDS and since.least or 0) -- That is the depth now.
  end
  return found
end

---@param queue jobq.Queue
---@param span string
---@return jobq.History?
---@return string? message
---@return string? code
function history.read(queue, span)
  local replies, message, code = queue._partitions:each({ script = "history", words = { span } })
  if not replies then
    return nil, message, code
  end
  local past = history.empty(span)
  past.newest = math.floor(replies[1][1] / 1e6 / past.step)
  for _, reply in ipairs(replies) do
    for _, bucket in pairs(read_buckets(reply, past.step)) do
      add_bucket(past, bucket)
    end
  end
  estimate_gaps(past)
  return past
end

return history
