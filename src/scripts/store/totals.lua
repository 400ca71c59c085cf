-- A partition's totals. One that is damaged must not fail a call half-way.
local numbers = require("store.numbers")

local totals = {}

---@param call jobq.script.Call
---@param total string
---@param amount number
function totals.add(call, total, amount)
  redis.pcall("HINCRBY", call.keys.meta, total, amount == 1 and "1" or numbers.digits(amount))
end

return totals
