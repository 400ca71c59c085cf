-- A job's fields without its large values, for a client whose connection Redis closes when it asks for them all.
local jobs = require("lib.jobs")
local size_of = require("lib.size_of")

local MAX_PART = 16 * 1024
local PARTS = { ["jobq:result"] = "result", ["jobq:progress"] = "progress" }

---@param field string
---@return string?
local function part_of(field)
  return jobs.is_argument(field) and "args" or PARTS[field]
end

--- Returns fields and values in turn. The field `jobq:omitted` names the parts that are left out.
---@param key string
---@return string[]
return function(key)
  local _, by_field = size_of(key)
  local by_part, omitted, fields = { args = 0, result = 0, progress = 0 }, {}, {}
  for field, bytes in pairs(by_field) do
    local part = part_of(field)
    if part then
      by_part[part] = by_part[part] + bytes
    end
  end
  for field in pairs(by_field) do
    if (by_part[part_of(field) or ""] or 0) <= MAX_PART then
      fields[#fields + 1], fields[#fields + 2] = field, redis.call("HGET", key, field)
    end
  end
  for part, bytes in pairs(by_part) do
    omitted[#omitted + 1] = bytes > MAX_PART and part or nil
  end
  if omitted[1] then
    fields[#fields + 1], fields[#fields + 2] = "jobq:omitted", table.concat(omitted, " ")
  end
  return fields
end
