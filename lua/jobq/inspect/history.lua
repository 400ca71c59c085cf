-- What a queue did over the last minutes, hour, day or week.
local buckets = require("jobq.protocol.buckets")

local history = { SPANS = buckets.SPANS }

local COUNTS = { queued = "queued_rate", done = "done_rate", failed = "failed_rate" }

--- A point has the counts `queued`, `done` and `failed`, each with its rate a second, and the peaks `waiting` and
--- `oldest_age`. It lacks what was not sampled.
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
---@param figures table<string, number>
local function add_point(past, number, figures)
  local point = past.points[#past.points - (past.newest - number)]
  if not point then
    return
  end
  for field, value in pairs(figures) do
    if field == "oldest_age" then
      point[field] = math.max(point[field] or 0, value)
    else
      point[field] = (point[field] or 0) + value
    end
  end
end

---@param past jobq.History
---@param bucket jobq.Bucket
local function add_bucket(past, bucket)
  local figures = { waiting = bucket.waiting, oldest_age = bucket.oldest_age / 1000 }
  if bucket.seconds > 0 then
    for count, rate in pairs(COUNTS) do
      figures[count] = bucket[count]
      figures[rate] = bucket[count] / bucket.seconds
    end
  end
  add_point(past, bucket.number, figures)
end

--- Adds one queue's history to that of several.
---@param sum jobq.History
---@param past jobq.History
function history.add(sum, past)
  sum.newest = sum.newest or past.newest
  for i, point in ipairs(past.points) do
    add_point(sum, past.newest - #past.points + i, point)
  end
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
    for position = 2, #reply[2], 2 do
      local bucket = buckets.parse(reply[2][position])
      if bucket then
        add_bucket(past, bucket)
      end
    end
  end
  return past
end

return history
