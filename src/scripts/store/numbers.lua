-- Writes numbers for Redis. Lua's own conversion keeps only 14 digits, and Redis's is slow.
local memo = require("store.memo")

local format = string.format

local numbers = {}

--- Writes a whole number exactly.
---@param number number
---@return string
function numbers.digits(number)
  if number == 1 then -- Most counts are.
    return "1"
  end
  return format("%d", number)
end

--- The same for a number that is likely to be written again.
numbers.usual_digits = memo.of(numbers.digits)

--- Writes a time so that the order of the texts is that of the times.
---@param number number
---@return string
function numbers.rank(number)
  return format("%016d", number)
end

--- Writes a score in one way. Versions of Redis differ in theirs.
---@type fun(score: string|number): string
numbers.score = memo.of(function(score)
  return format("%.17g", tonumber(score))
end)

return numbers
