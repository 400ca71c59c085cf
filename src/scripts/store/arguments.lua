-- The fields of a job's hash that hold its arguments. Scripts never decode them.
local arguments = {}

---@param field string
---@return boolean
function arguments.is_argument(field)
  return field:sub(1, 5) ~= "jobq:" or field:sub(1, 9) == "jobq:arg:"
end

--- What a job's arguments are at one moment.
---@alias jobq.script.Arguments {values: table<string, string>, types: string}

---@param words string[] has fields and values
---@param first integer
---@param last integer
---@param types string
---@return jobq.script.Arguments
local function collect(words, first, last, types)
  local values, count = {}, 0
  for i = first, last, 2 do
    if arguments.is_argument(words[i]) then
      values[words[i]] = words[i + 1]
      count = count + 1
    end
  end
  return { values = values, types = count .. types:gsub("f", "i") } -- 1 and 1.0 are equal.
end

---@param job jobq.script.Job
---@return jobq.script.Arguments
function arguments.read(job)
  local words = redis.call("HGETALL", job.key)
  return collect(words, 1, #words, job.header.types)
end

---@param request jobq.script.Request
---@return jobq.script.Arguments
function arguments.of_request(request)
  return collect(request.words, request.first, request.last, request.header.types)
end

---@param left jobq.script.Arguments
---@param right jobq.script.Arguments
---@return boolean
function arguments.are_equal(left, right)
  for field, value in pairs(left.values) do
    if right.values[field] ~= value then
      return false
    end
  end
  return left.types == right.types
end

return arguments
