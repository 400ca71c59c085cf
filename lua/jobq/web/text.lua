-- Numbers, times and values in words, at a bounded length.
local json = require("jobq.util.json")

local text = {}

local UNITS = { { 86400, "d" }, { 3600, "h" }, { 60, "min" }, { 1, "s" } }

---@param count number
---@return string
function text.count(count)
  return (("%.0f"):format(count):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^(%-?),", "%1"))
end

---@param seconds number
---@return string
function text.duration(seconds)
  for i, unit in ipairs(UNITS) do
    if seconds >= unit[1] then
      local whole, smaller = math.floor(seconds / unit[1]), UNITS[i + 1]
      local rest = smaller and whole < 10 and math.floor(seconds % unit[1] / smaller[1]) or 0
      return ("%d %s"):format(whole, unit[2]) .. (rest > 0 and (" %d %s"):format(rest, smaller[2]) or "")
    end
  end
  return ("%d ms"):format(math.max(seconds, 0) * 1000)
end

--- Cuts between characters.
---@param bytes string
---@param most integer
---@return string
function text.clip(bytes, most)
  if #bytes <= most then
    return bytes
  end
  return bytes:sub(1, most + 1):gsub("[\192-\255]?[\128-\191]?[\128-\191]?[\128-\191]$", ""):sub(1, most) .. "…"
end

---@param value any
---@param budget {bytes: integer}
---@return any
local function abridge(value, budget)
  local room = budget.bytes
  budget.bytes = room - 8
  if type(value) == "string" then
    value = text.clip(value, math.max(math.floor(room / 2), 40))
    budget.bytes = budget.bytes - #value
  end
  if type(value) ~= "table" then
    return value
  end
  local copy, is_array = {}, json.is_array(value)
  for key, item in (is_array and ipairs or pairs)(value) do
    if budget.bytes <= 0 then
      copy[is_array and key or "…"] = "…"
      break
    end
    copy[is_array and key or abridge(key, budget)] = abridge(item, budget)
  end
  return copy
end

--- A value as JSON, of about `most` bytes at most: a job can hold 16 MiB.
---@param value any
---@param most integer
---@param pretty? boolean
---@return string
function text.value(value, most, pretty)
  local encoded = json.encode(abridge(value, { bytes = most }), pretty)
  return encoded == "[]" and "{}" or encoded
end

return text
