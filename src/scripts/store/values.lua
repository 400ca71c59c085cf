-- MessagePack values that follow each other. Redis makes a list of those several times faster than it decodes an
-- array, which it has to grow step by step.
local memo = require("store.memo")

local values = { FIRST = 2, FALSE = "\194" }

local MAX_AT_ONCE = 7000 -- Lua's stack holds 8,000.

--- Returns the values from the position FIRST on. None may be nil.
---@param packed string
---@return any[]
function values.unpack(packed)
  if #packed < MAX_AT_ONCE then
    return { false, cmsgpack.unpack(packed) }
  end
  local list = { cmsgpack.unpack_limit(packed, MAX_AT_ONCE) }
  local offset = list[1]
  while offset ~= -1 do
    local more, count = { cmsgpack.unpack_limit(packed, MAX_AT_ONCE, offset) }, #list
    for i = 2, #more do
      list[count + i - 1] = more[i]
    end
    offset = more[1]
  end
  return list
end

--- Packs some values of a list, one after another.
---@param list any[]
---@param first integer
---@param last integer
---@return string
function values.pack(list, first, last)
  if first > last then
    return ""
  elseif last - first < MAX_AT_ONCE then
    return cmsgpack.pack(unpack(list, first, last))
  end
  return values.pack(list, first, first + MAX_AT_ONCE - 1) .. values.pack(list, first + MAX_AT_ONCE, last)
end

--- Returns what makes a MessagePack list of the values that follow it.
---@type fun(count: integer): string
values.list_start = memo.of(function(count)
  return "\221\0" .. string.char(math.floor(count / 65536), math.floor(count / 256) % 256, count % 256)
end)

return values
