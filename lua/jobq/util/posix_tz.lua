-- Reads the rule at the end of a zone file, such as "CET-1CEST,M3.5.0,M10.5.0/3", which gives the changes after the
-- last one that the file lists. The syntax is that of the variable TZ, as RFC 8536 extends it.
local first_of_month = require("jobq.util.first_of_month")

local posix_tz = {}

local DAY = 86400

---@param text string as in "-3", "5:30" or "2:45:00"
---@return integer? seconds
local function read_time(text)
  local sign, hours, minutes, seconds = text:match("^([+-]?)(%d%d?%d?):?(%d?%d?):?(%d?%d?)$")
  local total = hours and tonumber(hours) * 3600 + (tonumber(minutes) or 0) * 60 + (tonumber(seconds) or 0)
  return total and (sign == "-" and 0 - total or total)
end

---@param text string as in "M3.5.0/3", "J60" or "59"
---@return (fun(year: integer): integer)? local_time seconds since 1970 by the clock that is changed
local function read_date(text)
  local date, clock = text:match("^([^/]*)/(.*)$")
  local time = read_time(clock or "2")
  local month, week, weekday = (date or text):match("^M(%d%d?)%.([1-5])%.([0-6])$")
  local julian, day = (date or text):match("^(J?)(%d%d?%d?)$")
  month, week, day = tonumber(month), tonumber(week), tonumber(day)
  if time and month and month >= 1 and month <= 12 then
    return function(year)
      local first = first_of_month(year, month)
      local found = first + (tonumber(weekday) - first - 4) % 7 + (week - 1) * 7
      return (found < first_of_month(year, month + 1) and found or found - 7) * DAY + time
    end
  elseif time and day and day <= 365 then
    return function(year) -- With a J, days count from 1, and 29 February does not count.
      local found = julian == "J" and day >= 60 and first_of_month(year, 3) + day - 60
        or first_of_month(year, 1) + day - #julian
      return found * DAY + time
    end
  end
end

---@param text string
---@return string? offset as written
---@return string rest
local function take_name_and_offset(text)
  local rest = text:match("^<[%w+-]+>(.*)$") or text:match("^%a%a%a+(.*)$") or text
  local offset, after = rest:match("^([%d:+-]*)(.*)$")
  return rest ~= text and offset or nil, after
end

--- Returns the changes of some years in order, each a time and the new offset east of UTC. A rule that has one offset
--- gives none.
---@param rule string
---@param first_year integer
---@param last_year integer
---@return [integer, integer][]? changes nil if the rule is malformed
function posix_tz.changes(rule, first_year, last_year)
  local written, rest = take_name_and_offset(rule)
  local west = written and read_time(written)
  if not west or rest == "" then
    return west and {}
  end
  written, rest = take_name_and_offset(rest)
  local summer_west = written == "" and west - 3600 or written and read_time(written)
  local from, to = rest:match("^,([^,]+),([^,]+)$")
  local begins, ends = read_date(from or ""), read_date(to or "")
  if not (summer_west and begins and ends) then
    return nil
  end
  local changes = {}
  for year = first_year, last_year do
    local summer, winter = { begins(year) + west, 0 - summer_west }, { ends(year) + summer_west, 0 - west }
    changes[#changes + 1] = summer[1] < winter[1] and summer or winter
    changes[#changes + 1] = summer[1] < winter[1] and winter or summer
  end
  return changes
end

return posix_tz
