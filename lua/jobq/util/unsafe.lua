-- The bytes of users' text that must not reach a terminal or a log as they are.
local json = require("jobq.util.json")

local unsafe = {}

--- Replaces controls, the characters that reorder or break a line, and bytes that are not UTF-8.
---@param text string
---@param escape fun(bytes: string): string
---@return string
function unsafe.replace(text, escape)
  text = json.replace_invalid(text, escape):gsub("[%z\1-\31\127]", escape):gsub("\194[\128-\159]", escape)
  return (text:gsub("\226\128[\168-\174]", escape):gsub("\226\129[\166-\169]", escape))
end

return unsafe
