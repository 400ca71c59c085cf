--- Returns the days from 1970 to the first of a month.
---@param year number
---@param month number 1 to 13
---@return integer
return function(year, month)
  local y, m = month > 2 and year or year - 1, (month + 9) % 12 -- Years that start in March end with the leap day.
  local leap_days = math.floor(y / 4) - math.floor(y / 100) + math.floor(y / 400)
  return y * 365 + leap_days + math.floor((m * 153 + 2) / 5) - 719468
end
