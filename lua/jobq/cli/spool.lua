-- A temporary file of items, for what is too much to hold in memory. An item is a small table, and a list of strings.
local core = require("jobq.core")
local exit = require("jobq.cli.exit")

---@class jobq.Spool
---@field file file*
local Spool = {}
Spool.__index = Spool

---@param result any
---@param problem? string
---@return any
local function unless_failed(result, problem)
  return result or exit.fail("cannot write a temporary file: %s", problem)
end

---@return jobq.Spool
function Spool.new()
  return setmetatable({ file = unless_failed(io.tmpfile()) }, Spool)
end

---@param about table
---@param texts string[]
function Spool:add(about, texts)
  local packed = assert(core.pack(about, "an item"))
  unless_failed(self.file:write(#packed, " ", #texts, "\n", packed))
  for _, text in ipairs(texts) do
    unless_failed(self.file:write(#text, "\n", text))
  end
end

--- Goes through the items from the first.
---@return fun(): table?, string[]
function Spool:items()
  local file = self.file
  unless_failed(file:flush())
  file:seek("set")
  return function()
    local size, count = (file:read("*l") or ""):match("^(%d+) (%d+)$")
    local about, texts = size and core.unpack(file:read(tonumber(size))), {}
    for i = 1, tonumber(count) or 0 do
      texts[i] = file:read(tonumber(file:read("*l"))) or ""
    end
    return about, texts
  end
end

return Spool
