-- Converters for argparse: a flag's text to its value, or nil and what was expected.
local first_of_month = require("jobq.util.first_of_month")
local json = require("jobq.util.json")

local values = {}

local UNITS = { [""] = 1, ms = 0.001, s = 1, m = 60, min = 60, h = 3600, d = 86400 }

---@param text string
---@return number?
---@return string? problem
function values.seconds(text)
  local digits, unit = text:lower():match("^%s*([%d.]+)%s*(%a*)%s*$")
  if text == "forever" then
    return math.huge
  elseif not (digits and tonumber(digits) and UNITS[unit]) then
    return nil, ("'%s' is not a duration: write seconds, or as in 500ms, 30s, 5m, 2h or 7d"):format(text)
  end
  return tonumber(digits) * UNITS[unit]
end

--- One duration, or several with commas between.
---@param text string
---@return number|number[]|nil
---@return string? problem
function values.backoff(text)
  local pauses = {}
  for item in (text:gsub("^%s*[%[{](.*)[%]}]%s*$", "%1"):gsub(",%s*$", "") .. ","):gmatch("([^,]*),") do
    local pause, problem = values.seconds(item)
    if not pause then
      return nil, problem
    end
    pauses[#pauses + 1] = pause
  end
  return text:find("[,%[{]") and pauses or pauses[1]
end

---@param text string
---@return table?
---@return string? problem
function values.object(text)
  local value, problem = json.decode(text)
  if problem or type(value) ~= "table" or json.is_array(value) then
    return nil,
      ([[%s is not a JSON object, as '{"key": "value"}' is%s]]):format(text, problem and ": " .. problem or "")
  end
  return value
end

--- A JSON object of job options, in which "forever" stands for math.huge.
---@param text string
---@return table?
---@return string? problem
function values.job_options(text)
  local options, problem = values.object(text)
  for name, value in pairs(options or {}) do
    options[name] = (value == "forever" or value == "Infinity") and math.huge or value
  end
  return options, problem
end

--- A duration that has an end.
---@param text string
---@return number?
---@return string? problem
function values.period(text)
  local seconds, problem = values.seconds(text)
  if seconds and (seconds < 0.001 or seconds > 1e9) then
    return nil, ("'%s' is not a duration from 1ms to 30 years"):format(text)
  end
  return seconds, problem
end

---@param least? integer
---@param most? integer
---@return fun(text: string): number?, string?
function values.whole(least, most)
  return function(text)
    local number = tonumber(text:match("^%s*([+-]?%d+)%s*$") or "")
    if not number or least and number < least or most and number > most then
      local range = (least and " from " .. least or "") .. (most and " to " .. most or "")
      return nil, ("'%s' is not a whole number%s"):format(text, range)
    end
    return number
  end
end

--- argparse takes only nil for a refusal, so `false` passes through it.
---@param convert fun(text: string): any, string?
---@param synonym? string
---@return fun(text: string): any, string?
function values.or_off(convert, synonym)
  return function(text)
    if text == "off" or text == "false" or text == synonym then
      return false
    end
    return convert(text)
  end
end

--- The other half of values.or_off.
---@param text string
---@return true?
---@return string? problem
function values.on(text)
  if text == "on" or text == "true" or text == "yes" then
    return true
  end
  return nil, ("'%s' is neither on nor off"):format(text)
end

--- "100/1m" or "100/m"
---@param text string
---@return table?
---@return string? problem
function values.rate(text)
  local count, period = text:match("^%s*(%d+)%s*/%s*(.+)$")
  local per = period and values.period(period:find("^%a") and "1" .. period or period)
  if not per or not values.whole(1, 2147483647)(count) then
    return nil, ("'%s' is not a rate: write jobs/period, as in 10/s or 100/5m"):format(text)
  end
  return { n = tonumber(count), per = per }
end

--- Unix seconds, or ISO 8601 with a zone.
---@param text string
---@return number?
---@return string? problem
function values.moment(text)
  if text:find("^%d+%.?%d*$") and tonumber(text) >= 1e9 then -- a smaller one is more likely a year or a date
    return tonumber(text)
  end
  local y, m, d, clock, zone = text:upper():match("^(%d%d%d%d)%-(%d%d)%-(%d%d)[T ]([%d:.]+) ?(.*)$")
  local hour, minute, second = (clock or ""):match("^([01]?%d):([0-5]%d):?([%d.]*)$")
  if not hour then
    hour, minute, second = (clock or ""):match("^(2[0-3]):([0-5]%d):?([%d.]*)$")
  end
  local sign, hours, minutes = ((zone == "Z" or zone == "UTC") and "+00:00" or zone or ""):match(
    "^([+-])([01]%d):?([0-5]%d)$"
  )
  local day = hour and sign and (first_of_month(tonumber(y) or 0, tonumber(m) or 0) + tonumber(d) - 1) * 86400
  local seconds = day and tonumber(second == "" and "0" or second)
  if not (day and seconds and seconds < 61) or os.date("!%Y%m%d", day) ~= y .. m .. d then
    return nil,
      ("'%s' is not a time: write Unix seconds, or a date with its zone, as in 2030-01-31T09:00Z"):format(text)
  end
  return day + hour * 3600 + minute * 60 + seconds - (sign == "+" and 1 or -1) * (hours * 3600 + minutes * 60)
end

return values
