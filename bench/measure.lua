-- What the benchmarks share.
local measure = {}

---@param values number[]
---@param fraction number
---@return number
function measure.percentile(values, fraction)
  local sorted = { table.unpack(values) }
  table.sort(sorted)
  return sorted[math.max(math.ceil(#sorted * fraction), 1)]
end

---@param values number[]
---@return number
function measure.median(values)
  return measure.percentile(values, 0.5)
end

--- Seconds of CPU that the lab's Redis has used.
---@param lab table
---@return number
function measure.cpu(lab)
  local system, user = lab:redis("INFO", "cpu"):match("used_cpu_sys:([%d.]+)%s+used_cpu_user:([%d.]+)")
  return system + user
end

--- Needs a server whose slow log takes short commands too.
---@param lab table
---@return number milliseconds of the longest command since the last call
function measure.longest_script(lab)
  local longest = 0
  for _, entry in ipairs(lab:redis("SLOWLOG", "GET", 100000)) do
    longest = math.max(longest, entry[3] / 1000)
  end
  lab:redis("SLOWLOG", "RESET")
  return longest
end

---@param lab table
---@return number bytes
function measure.memory(lab)
  return lab:redis("INFO", "memory"):match("used_memory:(%d+)") + 0
end

---@param cells (string|number)[]
function measure.row(cells)
  print("| " .. table.concat(cells, " | ") .. " |")
end

---@param cells string[]
function measure.heading(cells)
  print()
  measure.row(cells)
  print(("|---"):rep(#cells) .. "|")
end

---@param number number
---@return string with three significant digits, and commas
function measure.figure(number)
  if number < 100 then
    return ("%.3g"):format(number)
  end
  local digits = ("%.0f"):format(tonumber(("%.3g"):format(number)))
  return (digits:reverse():gsub("(%d%d%d)", "%1,"):reverse():gsub("^,", ""))
end

return measure
