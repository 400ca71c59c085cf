-- The places in a sorted set that cursors name. The scripts in src/scripts embed this file too.
local positions = {}

--- Writes any bytes so that a shell and a URL leave them alone.
---@param text string
---@return string
function positions.escape(text)
  return (text:gsub("[^0-9A-Za-z.-]", function(byte)
    return string.format("_%02x", byte:byte())
  end))
end

---@param text string
---@return string
function positions.unescape(text)
  return (text:gsub("_(%x%x)", function(digits)
    return string.char(tonumber(digits, 16))
  end))
end

--- Orders as a sorted set does. Lua's own comparison of strings follows the locale.
---@param a {score: number, member: string}
---@param b {score: number, member: string}
---@return boolean
function positions.is_before(a, b)
  if a.score ~= b.score then
    return a.score < b.score
  end
  local i = 1
  while i <= #a.member and a.member:byte(i) == b.member:byte(i) do
    i = i + 1
  end
  return (a.member:byte(i) or -1) < (b.member:byte(i) or -1)
end

return positions
