-- JSON for the command and the dashboard. dkjson reads and writes the strings. Numbers and nesting are done here,
-- because dkjson rounds to 14 digits, takes {n = 3} for an array, and gives a meaning to text such as {"a" 1}.
local core = require("jobq.core")
local dkjson = require("dkjson")

local json = {}

local int64 = jit and require("ffi").typeof("int64_t")
local MAX_DEPTH = 128 -- An exported table with keys that are no strings takes three levels.
local OBJECT, ARRAY = { __jsontype = "object" }, { __jsontype = "array" }
local CONSTANTS = { ["true"] = true, ["false"] = false, null = core.null }
local UTF8 = {
  "^[\194-\223][\128-\191]",
  "^\224[\160-\191][\128-\191]",
  "^[\225-\236\238\239][\128-\191][\128-\191]",
  "^\237[\128-\159][\128-\191]",
  "^\240[\144-\191][\128-\191][\128-\191]",
  "^[\241-\243][\128-\191][\128-\191][\128-\191]",
  "^\244[\128-\143][\128-\191][\128-\191]",
}

--- Replaces each byte that is not part of a UTF-8 character.
---@param text string
---@param replacement string|fun(byte: string): string
---@return string
function json.replace_invalid(text, replacement)
  return (
    text:gsub("[\128-\255][\128-\191]*", function(run)
      local character = ""
      for _, pattern in ipairs(UTF8) do
        character = run:match(pattern) or character
      end
      return character .. run:sub(#character + 1):gsub(".", replacement)
    end)
  )
end

--- Marks a table to be written as {} if it is empty, rather than as [].
---@param fields table
---@return table
function json.object(fields)
  return setmetatable(fields, OBJECT)
end

---@param value table
---@return boolean
function json.is_array(value)
  local count = 0
  for _ in pairs(value) do
    count = count + 1
    if value[count] == nil then
      return false
    end
  end
  return count > 0 or (getmetatable(value) or ARRAY).__jsontype ~= "object"
end

---@param number number
---@return string
local function write_number(number)
  if math.type and math.type(number) == "integer" then
    return ("%d"):format(number)
  elseif number ~= number or math.abs(number) == math.huge then
    return number ~= number and '"NaN"' or number > 0 and '"Infinity"' or '"-Infinity"'
  elseif number % 1 == 0 and math.abs(number) <= 2 ^ 53 then
    return (int64 and 1 / number ~= -math.huge and "%.0f" or "%.1f"):format(number)
  end
  local digits
  for precision = 15, 17 do
    digits = ("%." .. precision .. "g"):format(number)
    if tonumber(digits) == number then
      break
    end
  end
  return digits:find("[.e]") and digits or digits .. ".0"
end

---@param value any
---@param margin? string a line break and the indentation, when pretty
---@return string
local function write(value, margin)
  local kind = type(value)
  if kind == "string" then
    return dkjson.quotestring(json.replace_invalid(value, "\239\191\189"))
  elseif kind == "number" then
    return write_number(value)
  elseif kind == "boolean" or kind == "cdata" or kind == "userdata" and (getmetatable(value) or {}).__tostring then
    return (tostring(value):gsub("U?LL$", ""))
  elseif kind == "nil" or value == core.null then
    return "null"
  elseif kind ~= "table" then
    error("jobq: JSON cannot hold a " .. kind, 0)
  end
  local items, inner, array = {}, margin and margin .. "  ", json.is_array(value)
  if array then
    for i, item in ipairs(value) do
      items[i] = write(item, inner)
    end
  else
    for key, item in pairs(value) do
      local name = write(type(key) == "string" and key or write(key))
      items[#items + 1] = name .. (margin and ": " or ":") .. write(item, inner)
    end
    table.sort(items)
  end
  local body = table.concat(items, "," .. (inner or ""))
  return (array and "[" or "{") .. (margin and items[1] and inner .. body .. margin or body) .. (array and "]" or "}")
end

--- Keys are sorted, and one that is not a string becomes one. A byte that is not UTF-8 becomes U+FFFD.
---@param value any
---@param pretty? boolean
---@return string
function json.encode(value, pretty)
  return write(value, pretty and "\n" or nil)
end

---@param problem string
---@param position integer
local function refuse(problem, position)
  error({ message = ("%s at byte %d"):format(problem, position) })
end

---@param text string
---@param position integer
---@return integer position
---@return string character
local function skip_space(text, position)
  return text:match("^[ \t\r\n]*()(.?)", position)
end

---@param text string
---@param start integer
---@return any
---@return integer
local function read_string(text, start)
  local position = start + 1
  while true do
    local at, found = text:match('()([%z\1-\31"\\])', position)
    if not at then
      refuse("a string is not closed", start)
    elseif found == '"' then
      local value = dkjson.decode(text:sub(start, at)) --[[@as string]]
      return json.replace_invalid(value, "") == value and value or refuse("a string is not UTF-8", start), at + 1
    elseif found ~= "\\" then
      refuse("a string has an unescaped control character", at)
    elseif not (text:find('^["\\/bfnrt]', at + 1) or text:find("^u%x%x%x%x", at + 1)) then
      refuse("a backslash must be doubled", at)
    end
    position = at + 2
  end
end

---@param word string
---@param position integer
---@return any
local function read_number(word, position)
  local sign, digits, rest = word:match("^(%-?)(%d+)(.*)$")
  if not digits or digits:find("^0.") or rest:gsub("^%.%d+", ""):gsub("^[eE][+-]?%d+$", "") ~= "" then
    refuse(word == "" and "expected a value" or ("'%s' is not a JSON value"):format(word:sub(1, 30)), position)
  elseif rest ~= "" then
    local number = tonumber(word)
    return number and math.abs(number) < math.huge and core.float(number) or refuse("a number is too large", position)
  elseif #digits > 19 or #digits == 19 and digits > (sign == "" and "9223372036854775807" or "9223372036854775808") then
    refuse("an integer does not fit in 64 bits (quote it)", position)
  elseif int64 and #digits > 15 then
    local exact = (int64(tonumber(digits:sub(1, -10))) * 1e9 + tonumber(digits:sub(-9))) * (sign == "" and 1 or -1)
    return (exact > 2 ^ 53 or exact < -2 ^ 53) and exact or tonumber(exact)
  end
  return digits == "0" and 0 or tonumber(word)
end

local read

---@param text string
---@param position integer after the opening bracket
---@param closer string
---@param depth integer
---@return table
---@return integer
local function read_table(text, position, closer, depth)
  local result, count = setmetatable({}, closer == "}" and OBJECT or ARRAY), 0
  local character
  position, character = skip_space(text, position)
  while character ~= closer do
    if count > 0 and character ~= "," then
      refuse(("expected ',' or '%s'"):format(closer), position)
    elseif count > 0 then
      position, character = skip_space(text, position + 1)
      if character == closer then
        refuse("a comma comes before the closing bracket", position)
      end
    end
    count = count + 1
    local key, start = count, position
    if closer == "}" then
      if character ~= '"' then
        refuse("expected a key in double quotes", position)
      end
      key, position = read_string(text, position)
      position, character = skip_space(text, position)
      if character ~= ":" then
        refuse("expected ':'", position)
      elseif result[key] ~= nil then
        refuse("a key is repeated", start)
      end
      position = position + 1
    end
    result[key], position = read(text, position, depth + 1)
    position, character = skip_space(text, position)
  end
  return result, position + 1
end

---@param text string
---@param from integer
---@param depth integer
---@return any
---@return integer
function read(text, from, depth)
  local position, character = skip_space(text, from)
  if depth > MAX_DEPTH then
    refuse("the nesting is too deep", position)
  elseif character == "{" or character == "[" then
    return read_table(text, position + 1, character == "{" and "}" or "]", depth)
  elseif character == '"' then
    return read_string(text, position)
  end
  local word, after = text:match("^([%w.+-]*)()", position)
  if CONSTANTS[word] ~= nil then
    return CONSTANTS[word], after
  end
  return read_number(word, position), after
end

--- Strict JSON, after an optional byte order mark. `null` is jobq.null.
---@param text string
---@return any value
---@return string? message
function json.decode(text)
  local ok, result = pcall(function()
    local value, position = read(text, text:match("^\239\187\191()") or 1, 1)
    position = skip_space(text, position)
    if position <= #text then
      refuse(text:sub(position, position) == "," and "a comma follows the value" or "more follows the value", position)
    end
    return value
  end)
  if not ok then
    return nil, type(result) == "table" and result.message or tostring(result)
  end
  return result
end

return json
