-- Markup. Whatever did not come from `html.format` is text, and is escaped where it is put in.
local json = require("jobq.util.json")

local html = {}

---@class jobq.Markup
---@field source string
local Markup = {}

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

---@param bytes string
---@return string
local function in_hex(bytes)
  return (bytes:gsub(".", function(byte)
    return ("\\x%02x"):format(byte:byte())
  end))
end

--- Control characters, those that turn text around, and bytes that are not UTF-8 are shown as \xNN.
---@param text string
---@return string
local function escape(text)
  if not text:find("[^ -~]") then
    return (text:gsub("[&<>\"']", ENTITIES))
  end
  text = json.replace_invalid(text, in_hex):gsub("[%z\1-\8\11-\31\127]", in_hex):gsub("\194[\128-\159]", in_hex)
  return (text:gsub("\226\128[\170-\174]", in_hex):gsub("\226\129[\166-\169]", in_hex):gsub("[&<>\"']", ENTITIES))
end

---@param value any markup, text, a number, a list of these, or nil or false for nothing
---@return string
function html.render(value)
  if type(value) ~= "table" then
    return value and escape(tostring(value)) or ""
  elseif getmetatable(value) == Markup then
    return value.source
  end
  local parts = {}
  for i, item in ipairs(value) do
    parts[i] = html.render(item)
  end
  return table.concat(parts)
end

--- Puts a value in the place of each %s. In a tag, that place has to be within quotes.
---@param template string
---@param ... any
---@return jobq.Markup
function html.format(template, ...)
  local values = { ... }
  local used = 0
  local source = template:gsub("%%s", function()
    used = used + 1
    return html.render(values[used])
  end)
  return setmetatable({ source = source }, Markup)
end

return html
