-- Any value that a job can hold, as one that JSON holds exactly. What JSON lacks is an object with one of three keys:
-- {"$bytes": HEX}, {"$float": "nan" | "inf" | "-inf"} and {"$map": [[KEY, VALUE], ...]}.
local json = require("jobq.util.json")

local exact_json = {}

local FLOATS = { nan = 0 / 0, inf = math.huge, ["-inf"] = -math.huge }
local TO_HEX, FROM_HEX = {}, {}
for byte = 0, 255 do
  TO_HEX[string.char(byte)], FROM_HEX[("%02x"):format(byte)] = ("%02x"):format(byte), string.char(byte)
end

---@param value any
---@return boolean
local function is_text(value)
  return type(value) == "string" and (not value:find("[\128-\255]") or json.replace_invalid(value, "") == value)
end

--- A number that may be one of the whole floats which core.verbatim makes on LuaJIT.
---@param value any
---@return any
function exact_json.unbox(value)
  return type(value) == "userdata" and tonumber((tostring(value):match("^%-?%d+%.0$")) or "") or value
end

local READERS = {}

READERS["$bytes"] = function(hex)
  if type(hex) ~= "string" or #hex % 2 == 1 or hex:find("%X") then
    error('"$bytes" must be a string of pairs of hex digits', 0)
  end
  return (hex:lower():gsub("..", FROM_HEX))
end

READERS["$float"] = function(name)
  return FLOATS[name] or error('"$float" must be "nan", "inf" or "-inf"', 0)
end

local read

READERS["$map"] = function(entries)
  local map, expected = {}, '"$map" must be a list of [key, value] pairs, each key a string, a number or a boolean'
  for _, entry in ipairs(type(entries) == "table" and json.is_array(entries) and entries or error(expected, 0)) do
    local key = exact_json.unbox(read(type(entry) == "table" and #entry == 2 and entry or error(expected, 0))[1])
    if type(key) == "table" or type(key) == "userdata" or key ~= key then
      error(expected, 0)
    elseif map[key] ~= nil then
      error('"$map" has a key twice', 0)
    end
    map[key] = entry[2]
  end
  return map
end

---@param value table
---@return function? reader
local function tag_of(value)
  local key = next(value)
  return key ~= nil and next(value, key) == nil and READERS[key] or nil
end

---@param value any
---@return any
function read(value)
  if type(value) ~= "table" then
    return value
  elseif tag_of(value) then
    return tag_of(value)(select(2, next(value)))
  end
  for key, item in next, value do
    value[key] = read(item)
  end
  return value
end

--- Turns what json.decode gave into the value that it stands for. It changes the tables in place.
---@param decoded any
---@return any value
---@return string? problem
function exact_json.read(decoded)
  local ok, value = pcall(read, decoded)
  if not ok then
    return nil, value
  end
  return value
end

--- Returns what json.encode writes without loss.
---@param value any
---@return any
function exact_json.write(value)
  if type(value) == "string" then
    return is_text(value) and value or { ["$bytes"] = value:gsub(".", TO_HEX) }
  elseif type(value) == "number" and (value ~= value or math.abs(value) == math.huge) then
    return { ["$float"] = value ~= value and "nan" or value > 0 and "inf" or "-inf" }
  elseif type(value) ~= "table" then
    return value
  end
  local written, has_names = json.object({}), not tag_of(value)
  for key, item in next, value do
    written[key], has_names = exact_json.write(item), has_names and is_text(key)
  end
  if has_names or json.is_array(written) then
    return written
  end
  local entries, order = {}, {}
  for key, item in next, written do
    local entry = { exact_json.write(key), item }
    entries[#entries + 1], order[entry] = entry, json.encode(entry[1])
  end
  table.sort(entries, function(a, b)
    return order[a] < order[b]
  end)
  return { ["$map"] = entries }
end

return exact_json
