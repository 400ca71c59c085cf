-- Reads a time zone's offsets from the system's zone files (TZif, RFC 8536), in the form that schedules take in
-- Redis: "TIME:OFFSET" words in order, each a Unix time and the seconds east of UTC from then on. The first time is 0.
local log = require("jobq.util.log")
local posix_tz = require("jobq.util.posix_tz")
local read_file = require("jobq.util.read_file")

local zone = {}

local YEAR = 31556952
local YEARS_AHEAD, MAX_CHANGES, MAX_OFFSET = 10, 200, 26 * 3600
local HEADER = 44

---@param bytes string
---@param at integer
---@param size integer
---@return number a signed big-endian integer, which is exact up to 2^53
local function integer_at(bytes, at, size)
  local value = (bytes:byte(at) + 128.0) % 256 - 128
  for i = at + 1, at + size - 1 do
    value = value * 256 + bytes:byte(i)
  end
  return value
end

---@class jobq.ZoneBlock
---@field leaps number
---@field times number
---@field types number
---@field first integer the position of its data
---@field after number the position after that

---@param bytes string
---@param at any the position of the header
---@param width integer bytes in a time
---@return jobq.ZoneBlock? block nil unless it is all there
local function read_block(bytes, at, width)
  if bytes:sub(at, at + 3) ~= "TZif" or #bytes < at + HEADER - 1 then
    return nil
  end
  local counts = {}
  for i = 1, 6 do
    counts[i] = integer_at(bytes, at + 16 + 4 * i, 4) % 2 ^ 32
  end
  local leaps, times, types = counts[3], counts[4], counts[5]
  local after = at + HEADER + times * (width + 1) + types * 6 + counts[6] + leaps * (width + 4) + counts[1] + counts[2]
  local block = { leaps = leaps, times = times, types = types, first = at + HEADER, after = after }
  return types > 0 and after <= #bytes + 1 and block or nil
end

--- Returns the changes that a file lists, after one for the time before them all, and then its rule.
---@param bytes string
---@return [number, number][]? changes
---@return string rule_or_problem
local function read_changes(bytes)
  local old = read_block(bytes, 1, 4)
  local block = old and read_block(bytes, old.after, 8)
  local rule = block and bytes:match("^\n([^\n]*)\n", block.after --[[@as integer]])
  if not (block and rule) then
    return nil, "is not a whole zone file of version 2 or later"
  elseif block.leaps > 0 then
    return nil, "counts leap seconds, and Redis's clock does not"
  end
  local indexes, types = block.first + block.times * 8, block.first + block.times * 9
  local changes = { { -math.huge, integer_at(bytes, types, 4) } }
  for i = 0, block.times - 1 do
    local time, index = integer_at(bytes, block.first + i * 8, 8), bytes:byte(indexes + i)
    if index >= block.types or time < changes[#changes][1] then
      return nil, "is damaged"
    end
    changes[#changes + 1] = { time, integer_at(bytes, types + index * 6, 4) }
  end
  return changes, rule
end

--- Returns the offsets from a year before a time to ten years after it.
---@param bytes string of a zone file
---@param now number
---@return string? offsets
---@return string? problem
function zone.parse(bytes, now)
  local changes, rule = read_changes(bytes)
  if not changes then
    return nil, rule
  end
  local year, last_listed = 1970 + math.floor(now / YEAR), changes[#changes][1]
  local ruled = rule == "" and {} or posix_tz.changes(rule, year - 3, year + YEARS_AHEAD + 1)
  for _, change in ipairs(ruled or {}) do
    changes[#changes + 1] = change[1] > last_listed and change or nil
  end
  local kept = {}
  for _, change in ipairs(changes) do
    local time = change[1] > math.max(now - YEAR, 0) and change[1] or 0
    if time > now + YEARS_AHEAD * YEAR then
      break
    end
    while kept[1] and kept[#kept][1] >= time do -- With summer time all year, it begins again just as it ends.
      kept[#kept] = nil
    end
    kept[#kept + 1] = not (kept[1] and kept[#kept][2] == change[2]) and { time, change[2] } or nil
  end
  local words = {}
  for i, change in ipairs(kept) do
    words[#words + 1] = i <= MAX_CHANGES
        and math.abs(change[2]) <= MAX_OFFSET
        and ("%d:%d"):format(change[1], change[2])
      or nil
  end
  if not ruled or #words < #kept then
    return nil, "is damaged"
  end
  return table.concat(words, " ")
end

---@param name string an IANA name
---@return string? offsets
---@return string? problem
function zone.offsets(name)
  local folder = (os.getenv("TZDIR") or ""):match(".+") or "/usr/share/zoneinfo"
  local shown = log.printable(name:sub(1, 100))
  -- "localtime" is another zone on each machine.
  if #name > 100 or not name:find("^%a[%w_+/-]*$") or name == "localtime" then
    return nil, ("'%s' is not the IANA name of a time zone, such as Europe/Berlin"):format(shown)
  end
  local bytes = read_file(folder .. "/" .. name)
  if not bytes then
    local hint = read_file(folder .. "/UTC") and "write its IANA name, such as Europe/Berlin, with the capitals"
      or "install the package tzdata, or set TZDIR"
    return nil, ("there is no time zone '%s' in %s: %s"):format(shown, folder, hint)
  end
  local offsets, problem = zone.parse(bytes, os.time())
  return offsets, problem and ("the time zone '%s' in %s %s"):format(shown, folder, problem)
end

return zone
