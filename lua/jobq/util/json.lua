-- JSON with exact numbers, for the command, the dashboard and prepared jobs. src/codec/json.c reads it.
local core = require("jobq.core")

local json = {}

local int64 = jit and require("ffi").typeof("int64_t")
local OBJECT, ARRAY = { __jsontype = "object" }, { __jsontype = "array" }
local ESCAPES = { ['"'] = '\\"', ["\\"] = "\\\\", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t" }
-- These characters control a terminal, or reorder or break a line.
local UNSAFE = {
  "\194[\128-\159\173]",
  "\226\128[\140-\143\168-\175]",
  "\226\129[\160-\175]",
  "\239\187\191",
  "\239\191[\176-\191]",
}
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

---@param character string in UTF-8
---@return string
local function escape(character)
  local code = character:byte() % (#character == 1 and 128 or 2 ^ (7 - #character))
  for i = 2, #character do
    code = code * 64 + character:byte(i) % 64
  end
  if code < 0x10000 then
    return ESCAPES[character] or ("\\u%04x"):format(code)
  end
  return ("\\u%04x\\u%04x"):format(0xd800 + math.floor((code - 0x10000) / 1024), 0xdc00 + code % 1024)
end

---@param text string
---@return string
local function write_string(text)
  text = text:gsub('[%z\1-\31\127"\\]', escape)
  if text:find("[\128-\255]") then
    text = json.replace_invalid(text, "\239\191\189")
    for _, pattern in ipairs(UNSAFE) do
      text = text:gsub(pattern, escape)
    end
  end
  return '"' .. text .. '"'
end

---@param value any
---@param margin? string a line break and the indentation, when pretty
---@return string
local function write(value, margin)
  local kind = type(value)
  if kind == "string" then
    return write_string(value)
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

--- The same on one line, in which every character beyond ASCII is escaped.
---@param value any
---@return string
function json.encode_ascii(value)
  return (write(value):gsub("[\194-\244][\128-\191]+", escape))
end

--- Strict JSON, after an optional byte order mark. `null` is jobq.null.
---@param text string
---@return any value
---@return string? message
function json.decode(text)
  return core.read_json(text, OBJECT, ARRAY)
end

--- The same, but a whole float stays a float on LuaJIT too; see core.verbatim.
---@param text string
---@return any value
---@return string? message
function json.decode_verbatim(text)
  local value = core.verbatim(core.read_json, text, OBJECT, ARRAY)
  if type(value) == "nil" then
    return json.decode(text)
  end
  return value
end

return json
