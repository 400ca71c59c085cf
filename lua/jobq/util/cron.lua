-- Reads a five-field cron expression into what src/scripts/features/schedules/cron.lua takes.
local cron = {}

local ALIASES = {
  ["@yearly"] = "0 0 1 1 *",
  ["@annually"] = "0 0 1 1 *",
  ["@monthly"] = "0 0 1 * *",
  ["@weekly"] = "0 0 * * 0",
  ["@daily"] = "0 0 * * *",
  ["@midnight"] = "0 0 * * *",
  ["@hourly"] = "0 * * * *",
}
local MONTHS = "january february march april may june july august september october november december"
local WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"
local LONGEST = { 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }

---@class jobq.CronField
---@field name string
---@field least integer
---@field most integer
---@field names? string

---@type jobq.CronField[]
local FIELDS = {
  { name = "minute", least = 0, most = 59 },
  { name = "hour", least = 0, most = 23 },
  { name = "day of month", least = 1, most = 31 },
  { name = "month", least = 1, most = 12, names = MONTHS },
  { name = "day of week", least = 0, most = 7, names = WEEKDAYS },
}

---@param field jobq.CronField
---@param word string
---@return integer?
local function value_of(field, word)
  local value, number = word:find("^%d%d?%d?$") and tonumber(word), field.least
  for name in (field.names or ""):gmatch("%a+") do
    value = #word >= 3 and name:sub(1, #word) == word and number or value
    number = number + 1
  end
  return value and value >= field.least and value <= field.most and math.floor(value) or nil
end

---@param field jobq.CronField
---@param item string "*", "A" or "A-B", each with an optional "/STEP"
---@param set table<integer, boolean>
---@return string? problem
local function add_item(field, item, set)
  local range, slash, step = item:match("^([^/]*)(/?)(.*)$")
  local from, to = range:match("^(%w+)%-(%w+)$")
  local first, last = field.least, field.most ---@type integer?, integer?
  if range ~= "*" then
    first = value_of(field, from or range)
    last = to and value_of(field, to) or not to and (slash == "" and first or field.most) or nil
  end
  last = field.names == WEEKDAYS and to and last == 0 and first ~= 0 and 7 or last -- as in fri-sun
  step = slash == "" and 1 or step:find("^%d%d?%d?$") and tonumber(step)
  if not (first and last) then
    return ("is not *, a value from %d to %d, or a range of them"):format(field.least, field.most)
  elseif first > last then
    return "is a range that runs backwards"
  elseif not step or step < 1 or step > field.most + 1 then
    return ("needs a step from 1 to %d"):format(field.most + 1)
  end
  for value = first, last, step do
    set[field.names == WEEKDAYS and value % 7 or value] = true
  end
end

---@param dates string
---@param months string
---@return boolean
local function has_a_date(dates, months)
  for month in months:gmatch("()1") do
    if dates:find("1") <= LONGEST[month] then
      return true
    end
  end
  return false
end

---@param expression string
---@param zone? string its name
---@return string? timing
---@return string? problem
function cron.compile(expression, zone)
  local text, words, sets = expression:lower():match("^%s*(.-)%s*$"), {}, {}
  for word in (ALIASES[text] or text):gmatch("%S+") do
    words[#words + 1] = word
  end
  if #words ~= #FIELDS then
    return nil, ("it has %d fields, not the 5 of minute, hour, day of month, month and day of week"):format(#words)
  end
  for i, field in ipairs(FIELDS) do
    local set, digits = {}, {}
    for item in (words[i] .. ","):gmatch("([^,]*),") do
      local problem = add_item(field, item, set)
      if problem then
        return nil, ("'%s' in the %s field %s"):format(item, field.name, problem)
      end
    end
    for value = field.least, field.most do
      digits[#digits + 1] = set[value] and "1" or "0"
    end
    sets[i] = table.concat(digits)
  end
  -- Cron's rule: when both day fields are restricted, either one is enough.
  local joined = (words[3]:find("^%*") or words[5]:find("^%*")) and "and" or "or"
  if joined == "and" and not has_a_date(sets[3], sets[4]) then
    return nil, "it never matches: no month in the month field has a day in the day of month field"
  end
  local clock = zone and ((words[1]:find("^%*") or words[2]:find("^%*")) and " elapsed " or " wall ") .. zone or ""
  return ("cron %s %s%s"):format(table.concat(sets, " "), joined, clock)
end

---@param timing string
---@return string? zone
function cron.zone(timing)
  return timing:match("^cron [%d ]+ %a+ %a+ (%S+)$")
end

return cron
