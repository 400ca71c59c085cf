-- A partition's totals. They are added up during a script, and written once when it closes.
local keys = require("lib.partition").keys

local totals, amounts = {}, {}

---@param total string
---@param amount? number
function totals.add(total, amount)
  amounts[total] = (amounts[total] or 0) + (amount or 1)
end

function totals.write()
  for total, amount in pairs(amounts) do
    if amount > 0 then
      redis.pcall("HINCRBY", keys.meta, total, string.format("%d", amount))
      amounts[total] = 0
    end
  end
end

return totals
