-- A job's values as JSON of a bounded length: a job can hold 16 MiB.
local json = require("jobq.util.json")
local text = require("jobq.util.text")

local values = {}

local MAX_ITEMS = 100 -- of a list
local ITEM_BYTES, SHORT_BYTES = 8, 40

---@class jobq.Budget
---@field used integer bytes
---@field cut? boolean

---@param value any
---@return boolean
local function is_short(value)
  return type(value) ~= "table" and (type(value) ~= "string" or #value <= SHORT_BYTES)
end

--- The keys to show, those of short values first, and how many keys the table has.
---@param value table
---@param most integer
---@return any[] keys
---@return integer count
local function chosen_keys(value, most)
  local is_array = json.is_array(value)
  local short = {}
  local long = {}
  local count = 0
  for key, item in (is_array and ipairs or pairs)(value) do
    local keys = is_short(item) and short or long
    count = count + 1
    if is_array and count <= math.min(most, MAX_ITEMS) or not is_array and #keys < most then
      keys[#keys + 1] = key
    end
  end
  for _, key in ipairs(long) do
    if #short < most then
      short[#short + 1] = key
    end
  end
  return short, count
end

--- Short values are shown whole, and the long ones share the room that is left, so that none hides another.
---@param value any
---@param room number bytes
---@param budget jobq.Budget
---@return any
local function abridge(value, room, budget)
  local limit = budget.used + room
  budget.used = budget.used + ITEM_BYTES
  if type(value) == "string" then
    local clipped = text.clip(value, math.max(math.floor(room), SHORT_BYTES))
    budget.used = budget.used + #clipped
    budget.cut = budget.cut or clipped ~= value
    return clipped
  elseif type(value) ~= "table" then
    return value
  end
  local keys, count = chosen_keys(value, math.floor(room / (2 * ITEM_BYTES)))
  local is_array = json.is_array(value)
  local copy = {}
  for i, key in ipairs(keys) do
    local share = (limit - budget.used) / (#keys - i + 1)
    copy[is_array and key or abridge(key, share / 2, budget)] = abridge(value[key], share, budget)
  end
  if count > #keys then
    copy[is_array and #keys + 1 or "…"] = ("… %s more"):format(text.count(count - #keys))
    budget.cut = true
  end
  return count == 0 and json.object(copy) or copy
end

--- Indented JSON of about `most` bytes at most.
---@param value any
---@param most integer
---@return string json
---@return boolean? cut
function values.block(value, most)
  local budget = { used = 0 }
  return json.encode(abridge(value, most, budget), true), budget.cut
end

--- One short line.
---@param value any
---@return string
function values.line(value)
  return text.clip(json.encode(abridge(value, 200, { used = 0 })), 160)
end

return values
