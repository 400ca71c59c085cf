-- The fields of a job's hash that hold its arguments. Scripts never decode them.
local arguments = {}

---@param field string
---@return boolean
function arguments.is_argument(field)
  return field:sub(1, 5) ~= "jobq:" or field:sub(1, 9) == "jobq:arg:"
end

--- What a job's arguments are at one moment.
---@alias jobq.script.Arguments {values: table<string, string>, types: string}

---@param job jobq.script.Job
---@return jobq.script.Arguments
function arguments.read(job)
  local fields, values, count = redis.call("HGETALL", job.key), {}, 0
  for i = 1, #fields, 2 do
    if arguments.is_argument(fields[i]) then
      values[fields[i]] = fields[i + 1]
      count = count + 1
    end
  end
  return { values = values, types = count .. job.header.tags:gsub("f", "i") } -- 1 and 1.0 are equal.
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
