-- What a queue did over the last minutes, hour, day or week.
local buckets = require("jobq.protocol.buckets")
local read = require("jobq.storage.history")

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
    for i = 1, span.name == name and span.size or 0 do
      past.step, past.points[i] = span.step, {}
    end
  end
  return past
end

---@param past jobq.History
---@param number number which step since 1970
---@param figures table<string, number>
local function add_point(past, number, figures)
  local point = past.points[#past.points - (past.newest - number)]
  for field, value in pairs(point and figures or {}) do
    point[field] = field == "oldest_age" and math.max(point[field] or 0, value) or (point[field] or 0) + value
  end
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
  local parts, message, code = read(queue._partitions, span)
  if not parts then
    return nil, message, code
  end
  local past = history.empty(span)
  past.newest = math.floor(parts[1].now / past.step)
  for _, part in ipairs(parts) do
    for _, bucket in ipairs(part.buckets) do
      local figures = { waiting = bucket.waiting, oldest_age = bucket.oldest_age / 1000 }
      for count, rate in pairs(bucket.seconds > 0 and COUNTS or {}) do
        figures[count], figures[rate] = bucket[count], bucket[count] / bucket.seconds
      end
      add_point(past, bucket.number, figures)
    end
  end
  return past
end

return history
