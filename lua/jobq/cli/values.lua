-- Converters for argparse: a flag's text to its value, or nil and what was expected.
local first_of_month = require("jobq.util.first_of_month")
local job_options = require("jobq.util.job_options")
local json = require("jobq.util.json")

local values = {}

local UNITS = {}
for seconds, names in pairs({
  [0.001] = "ms msec msecs millisecond milliseconds",
  [1] = "s sec secs second seconds",
  [60] = "m min mins minute minutes",
  [3600] = "h hr hrs hour hours",
  [86400] = "d day days",
  [604800] = "w wk wks week weeks",
}) do
  for name in names:gmatch("%a+") do
    UNITS[name] = seconds
  end
end
local SWITCHES = { on = true, ["true"] = true, yes = true, off = false, ["false"] = false, no = false }

---@param text string
---@return string word in lower case, without the space around it
local function normalize(text)
  return (text:lower():match("^%s*(.-)%s*$"))
end

--- Seconds, "forever", or numbers with units, as in "5 minutes" and "1h30m". Each unit is smaller than the one before.
---@param text string
---@return number?
---@return string?
function values.seconds(text)
  local rest, total, last = normalize(text), nil, math.huge
  if rest == "forever" then
    return math.huge
  elseif rest:find("^[%d.]+$") and tonumber(rest) then
    return tonumber(rest)
  end
  repeat
    local digits, unit, more = rest:match("^([%d.]+)%s*(%a+)%s*(.*)$")
    if not (digits and tonumber(digits) and (UNITS[unit] or math.huge) < last) then
      return nil, ("'%s' is not a duration: write seconds, or as in 500ms, 30s, 5m, 1h30m or 7d"):format(text)
    end
    rest, total, last = more, (total or 0) + tonumber(digits) * UNITS[unit], UNITS[unit]
  until rest == ""
  return total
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
    options[name] = job_options.read_endless(name, value)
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
    if SWITCHES[normalize(text)] == false or normalize(text) == synonym then
      return false
    end
    return convert(text)
  end
end

--- A switch, which is on or off.
---@param text string
---@return true?
---@return string? problem
function values.switch(text)
  local word = normalize(text)
  if SWITCHES[word] ~= nil or word == "1" or word == "0" then
    return SWITCHES[word] or word == "1"
  end
  return nil, ("'%s' is neither on nor off"):format(text)
end

--- "100/5m", "100/m" or "100 per minute"
---@param text string
---@return table?
---@return string? problem
function values.rate(text)
  local count, period = normalize(text):gsub("%s+per%s+", "/"):match("^(%d+)%s*/%s*(.+)$")
  local per = period and values.period(period:find("^%a") and "1" .. period or period)
  if not per or not values.whole(1, 2147483647)(count) then
    return nil, ("'%s' is not a rate: write jobs/period, as in 10/s or 100/5m"):format(text)
  end
  return { n = tonumber(count), per = per }
end

--- Reads a zone such as "Z", "GMT", "+00", "-0530" or "UTC+02:00".
---@param zone string
---@return string? sign
---@return string hours
---@return string minutes
local function split_zone(zone)
  local offset = zone:gsub("^UTC", ""):gsub("^GMT", "")
  if zone == "Z" or offset == "" and zone ~= "" then
    offset = "+00"
  end
  return (offset:find("^[+-]%d%d$") and offset .. "00" or offset):match("^([+-])([01]%d):?([0-5]%d)$")
end

--- Unix seconds, or ISO 8601 with a zone.
---@param given string
---@return number?
---@return string? problem
function values.moment(given)
  local text = normalize(given):upper()
  if text:find("^%d+%.?%d*$") and tonumber(text) >= 1e9 then -- a smaller one is more likely a year or a date
    return tonumber(text)
  end
  local y, m, d, clock, zone = text:match("^(%d%d%d%d)%-(%d%d)%-(%d%d)[T ]([%d:.]+)%s*(.*)$")
  local hour, minute, second = (clock or ""):match("^([01]?%d):([0-5]%d):?([%d.]*)$")
  if not hour then
    hour, minute, second = (clock or ""):match("^(2[0-3]):([0-5]%d):?([%d.]*)$")
  end
  local sign, hours, minutes = split_zone(zone or "")
  local day = hour and sign and (first_of_month(tonumber(y) or 0, tonumber(m) or 0) + tonumber(d) - 1) * 86400
  local seconds = day and tonumber(second == "" and "0" or second)
  if not (day and seconds and seconds < 61) or os.date("!%Y%m%d", day) ~= y .. m .. d then
    return nil,
      ("'%s' is not a time: write Unix seconds, or a date with its zone, as in 2030-01-31T09:00Z"):format(given)
  end
  return day + hour * 3600 + minute * 60 + seconds - (sign == "+" and 1 or -1) * (hours * 3600 + minutes * 60)
end

return values
