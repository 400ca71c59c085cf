-- When a schedule ticks next. Its timing is "every MILLISECONDS", or "cron" and what jobq.cron makes of an
-- expression: a string of 0 and 1 for each field, then whether the two day fields are joined by "and" or "or".
-- With a time zone, "wall" or "elapsed" and the zone's name follow. An elapsed timing starts its minute or hour field
-- with *.
local cron = {}

local MAX_DAYS = 41 * 366 -- 29 February on a given weekday can be 40 years away
local DAY = 86400e6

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

--- Finds the next tick on a clock that is never changed.
---@param timing string
---@param after number microseconds
---@param last number the day that holds this time is the last one searched
---@return number? microseconds
local function next_match(timing, after, last)
  local minutes, hours, dates, months, weekdays, joined = timing:match("^cron (%d+) (%d+) (%d+) (%d+) (%d+) (%a+)")
  local start = math.floor(after / 60e6) + 1
  local today = math.floor(start / 1440)
  for day = today, minutes and math.floor(last / DAY) or 0 do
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

--- Looks in each period between two clock changes in turn. A wall timing goes on from the time that the clock showed
--- just before the change. So a skipped time ticks at the change, and a repeated one does not tick again.
--- An elapsed timing goes by the new clock, and ticks at the change if a skipped time would otherwise leave a gap.
---@param timing string
---@param after number microseconds
---@param offsets string see lua/jobq/util/zone.lua
---@return number? microseconds
local function next_in_zone(timing, after, offsets)
  local starts, shifts, is_wall = {}, {}, timing:find(" wall ", 1, true)
  for start, shift in offsets:gmatch("(%d+):(%-?%d+)") do
    starts[#starts + 1], shifts[#shifts + 1] = start * 1e6, shift * 1e6
  end
  for i, start in ipairs(starts) do
    local stop, shift = starts[i + 1] or math.huge, shifts[i]
    if after < stop then
      local from = start - 1 + (is_wall and shifts[i - 1] or shift)
      from = after >= start and math.max(from, after + shift) or from
      local match = next_match(timing, from, math.min(stop + shift, from + MAX_DAYS * DAY))
      local before = after < start and not is_wall and shifts[i - 1]
      local skipped = before and next_match(timing, start - 1 + before, start + shift)
      if skipped and skipped < start + shift and not (match and match - shift <= skipped - before) then
        return start
      elseif match and match - shift < stop then
        return math.max(match - shift, start)
      end
    end
  end
end

---@param timing string
---@return string? zone
function cron.zone(timing)
  return timing:match("^cron [%d ]+ %a+ %a+ (%S+)$")
end

---@param timing string
---@param after number microseconds
---@param offsets? string those of the timing's zone
---@return number? microseconds
function cron.next_tick(timing, after, offsets)
  local every = tonumber(timing:match("^every (%d+)$"))
  if every then
    return (math.floor(after / (every * 1000)) + 1) * every * 1000
  elseif offsets then
    return next_in_zone(timing, after, offsets)
  end
  return next_match(timing, after, after + MAX_DAYS * DAY)
end

return cron
