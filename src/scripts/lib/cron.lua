-- When a schedule ticks next. Its timing is "every MILLISECONDS", or "cron" and what jobq.cron makes of an
-- expression: a string of 0 and 1 for each field, then whether the two day fields are joined by "and" or "or".
local cron = {}

local MAX_DAYS = 41 * 366 -- 29 February on a given weekday can be 40 years away

--- The month and day of a day since 1970, counting years from March so that the leap day comes last.
---@param days number
---@return number month
---@return number day
local function calendar(days)
  local of_era = (days + 719468) % 146097
  local floor = math.floor
  local year = floor((of_era - floor(of_era / 1460) + floor(of_era / 36524) - floor(of_era / 146096)) / 365)
  local of_year = of_era - (365 * year + floor(year / 4) - floor(year / 100))
  local month = floor((5 * of_year + 2) / 153)
  return (month + 2) % 12 + 1, of_year - floor((153 * month + 2) / 5) + 1
end

---@param set string
---@param position number
---@return boolean
local function has(set, position)
  return set:sub(position, position) == "1"
end

---@param minutes string
---@param hours string
---@param from number
---@return number? minute the first of a day, from `from` on
local function first_minute(minutes, hours, from)
  for hour = math.floor(from / 60), 23 do
    local minute = has(hours, hour + 1) and minutes:find("1", math.max(from - hour * 60, 0) + 1, true)
    if minute then
      return hour * 60 + minute - 1
    end
  end
end

---@param timing string
---@param after number microseconds
---@return number? microseconds
function cron.next_tick(timing, after)
  local every = tonumber(timing:match("^every (%d+)$"))
  if every then
    return (math.floor(after / (every * 1000)) + 1) * every * 1000
  end
  local minutes, hours, dates, months, weekdays, joined = timing:match("^cron (%d+) (%d+) (%d+) (%d+) (%d+) (%a+)$")
  local start = math.floor(after / 60e6) + 1
  local today = math.floor(start / 1440)
  for day = today, minutes and today + MAX_DAYS or 0 do
    local month, date = calendar(day)
    local by_date, by_weekday = has(dates, date), has(weekdays, (day + 4) % 7 + 1)
    if has(months, month) and (by_date and by_weekday or joined == "or" and (by_date or by_weekday)) then
      local minute = first_minute(minutes, hours, day == today and start % 1440 or 0)
      if minute then
        return (day * 1440 + minute) * 60e6
      end
    end
  end
end

return cron
