-- The lines of a JSON Lines input, one at a time, however an editor has saved them.
local exit = require("jobq.cli.exit")
local output = require("jobq.cli.output")

local MAX_REPORTED = 20
local BYTE_ORDER_MARK = "^\239\187\191"

---@param start string the first line
local function check_encoding(start)
  if start:sub(1, 4):find("%z") or start:find("^\255\254") or start:find("^\254\255") then
    exit.misuse("the input looks like UTF-16: save it as UTF-8")
  elseif start:find("^\31\139") then
    exit.misuse("the input is compressed: pass it through gunzip")
  end
end

--- Passes each line that is not blank to `take`, which returns what is wrong with it. Those problems are reported.
---@param file file*
---@param take fun(line: string, number: integer): string?
---@return integer bad_lines
return function(file, take)
  local number = 0
  local bad = 0
  local is_first = true
  while true do
    local text, unreadable = file:read("*l")
    if not text then
      if unreadable then
        exit.fail("cannot read the input: %s", unreadable)
      end
      return bad
    elseif number == 0 then
      check_encoding(text)
    end
    for piece in (text:sub(-1) == "\r" and text or text .. "\r"):gmatch("([^\r]*)\r") do
      number = number + 1
      local line = piece:gsub(BYTE_ORDER_MARK, "")
      local first = line:match("%S")
      if first == "[" and is_first then
        exit.misuse("line %d: this is a JSON array, not one object a line; jq -c '.[]' converts it", number)
      elseif is_first and line:find("^%s*{%s*$") then
        exit.misuse("line %d: this object goes on over several lines; jq -c . puts each on one", number)
      end
      local problem = first and take(line, number)
      if problem then
        bad = bad + 1
      end
      is_first = is_first and not first
      if problem and bad <= MAX_REPORTED then
        output.note("line %d: %s", number, problem)
      end
    end
  end
end
