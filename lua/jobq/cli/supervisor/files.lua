-- The pid file and the health file of jobq work: how each is written, and what it means to its reader.
local core = require("jobq.core")
local json = require("jobq.util.json")

local files = { HEALTH_INTERVAL = 1 }

local STALE_AFTER = 10 -- seconds
local MAX_BYTES = 4096

---@class jobq.PoolHealth
---@field processes integer
---@field ready integer
---@field frozen integer
---@field stopping? boolean
---@field written_at? number on the monotonic clock, so that setting the time does no harm

--- A reader sees the old text or the new, and never a part.
---@param path string
---@param text string
---@return string? problem
local function replace(path, text)
  local temporary = path .. "." .. core.token()
  local file, problem = io.open(temporary, "w")
  local ok ---@type boolean?
  if file then
    file:write(text)
    ok, problem = file:close()
  end
  if ok then
    ok, problem = os.rename(temporary, path)
  end
  if not ok then
    os.remove(temporary)
    return ("cannot write %s: %s"):format(path, tostring(problem):match(" ?([^:]*)$"))
  end
end

---@param path string
---@return string? text
---@return string? problem
local function read(path)
  local file, problem = io.open(path)
  if not file then
    return nil, "cannot read " .. problem
  end
  local text = file:read(MAX_BYTES)
  file:close()
  return text or ""
end

---@param path string
---@return string? problem
function files.write_pid(path)
  return replace(path, core.pid() .. "\n")
end

---@param path string
---@return number? pid
---@return string? problem
function files.read_pid(path)
  local text, problem = read(path)
  local pid = text and tonumber(text:match("^%s*([1-9]%d*)%s*$") or "")
  if not pid or pid >= 2 ^ 31 then
    return nil, problem or path .. " does not hold a process id"
  end
  return pid
end

---@param path string
---@param health jobq.PoolHealth
---@return string? problem
function files.write_health(path, health)
  health.written_at = core.now()
  return replace(path, json.encode(health) .. "\n")
end

---@param path string
---@return jobq.PoolHealth? health
---@return string? problem
function files.read_health(path)
  local text, problem = read(path)
  if not text then
    return nil, problem
  end
  local health = json.decode(text)
  for _, field in ipairs({ "processes", "ready", "frozen", "written_at" }) do
    if type(health) ~= "table" or type(health[field]) ~= "number" then
      return nil, path .. " is not a health file of jobq work"
    end
  end
  if math.abs(core.now() - health.written_at) > STALE_AFTER then
    return nil, ("the supervisor has not written %s in the last %d s"):format(path, STALE_AFTER)
  end
  return health
end

return files
