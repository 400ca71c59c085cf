-- Numbers, times and messages in words, at a bounded length.
local excerpt = require("jobq.util.excerpt")

local text = { clip = excerpt.clip, label = excerpt.label }

local UNITS = { { 86400, "d" }, { 3600, "h" }, { 60, "min" }, { 1, "s" } }

---@param count number
---@return string
function text.count(count)
  return (("%.0f"):format(count):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^(%-?),", "%1"))
end

---@param count number
---@param noun string
---@return string
function text.counted(count, noun)
  return ("%s %s%s"):format(text.count(count), noun, count == 1 and "" or "s")
end

--- Rounds down, so that only what is complete reads "100 %".
---@param share number from 0 to 1
---@return string
function text.percent(share)
  return ("%g %%"):format(math.min(math.floor(share * 1000 + 1e-9), share < 1 and 999 or 1000) / 10)
end

--- A setting's time, to the millisecond.
---@param seconds number
---@return string
function text.exact_duration(seconds)
  local words = {}
  local left = math.floor(seconds * 1000 + 0.5)
  for _, unit in ipairs(UNITS) do
    local amount = unit[1] == 1 and left / 1000 or math.floor(left / (unit[1] * 1000))
    if amount > 0 then
      words[#words + 1] = ("%.14g %s"):format(amount, unit[2])
    end
    left = left % (unit[1] * 1000)
  end
  return words[1] and table.concat(words, " ") or "0 s"
end

---@param rate {n: number, per: number}
---@return string
function text.rate(rate)
  return ("%s per %s"):format(text.count(rate.n), text.exact_duration(rate.per))
end

--- A measured time, rounded down.
---@param seconds number
---@return string
function text.duration(seconds)
  for i, unit in ipairs(UNITS) do
    if seconds >= unit[1] then
      local whole = math.floor(seconds / unit[1])
      local smaller = UNITS[i + 1]
      local rest = smaller and whole < 10 and math.floor(seconds % unit[1] / smaller[1]) or 0
      return ("%d %s"):format(whole, unit[2]) .. (rest > 0 and (" %d %s"):format(rest, smaller[2]) or "")
    end
  end
  return ("%d ms"):format(math.floor(math.max(seconds, 0) * 1000))
end

return text
