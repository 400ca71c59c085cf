-- Splits a Lua file into its top-level statements, each a list of tokens, and leaves out the comments.
-- It relies on the formatter: a statement starts in the first column, and no other line does but one that closes it.

---@alias tools.Token {text: string, is_name?: boolean, space: string} `space` is what stands before it

local CLOSERS = { ["end"] = true, ["}"] = true, [")"] = true }
local PATTERNS = { "^[%a_][%w_]*", "^0x%x+", "^%d[%w.]*", "^%.%.%.?", "^[=~<>]=", "^." }

--- Returns the end of the string that starts at a position.
---@param source string
---@param at integer
---@return integer
local function end_of_string(source, at)
  local quote = source:sub(at, at)
  repeat
    at = at + (source:sub(at, at) == "\\" and 2 or 1)
  until source:sub(at, at) == quote
  return at
end

--- Returns the end of the token or comment that starts at a position.
---@param source string
---@param at integer
---@return integer
local function end_of_token(source, at)
  if source:find("^[\"']", at) then
    return end_of_string(source, at)
  elseif source:find("^%-%-", at) then
    local level = source:match("^%-%-%[(=*)%[", at)
    return select(2, source:find(level and "%]" .. level .. "%]" or "[^\n]*", at))
  end
  for _, pattern in ipairs(PATTERNS) do
    local _, last = source:find(pattern, at)
    if last then
      return last
    end
  end
  error("no token at " .. at)
end

---@param source string
---@return tools.Token[][]
return function(source)
  source = "\n" .. source
  local statements, at = {}, 1
  while source:find("%S", at) do
    local first = source:find("%S", at) --[[@as integer]]
    local last = end_of_token(source, first)
    local text, space = source:sub(first, last), source:sub(at, first - 1)
    at = last + 1
    if not text:find("^%-%-") then
      if space:sub(-1) == "\n" and not CLOSERS[text] then
        statements[#statements + 1] = {}
      end
      space = space:find("\n") and "\n" or space:sub(1, 1)
      table.insert(statements[#statements], { text = text, is_name = text:find("^[%a_]") ~= nil, space = space })
    end
  end
  return statements
end
