-- Applies the lines of an import that are no jobs. What the queue has been given already stays as it is.
local exit = require("jobq.cli.exit")
local inspect_settings = require("jobq.inspect.settings")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")
local queue_lines = require("jobq.inspect.transfer.queue_lines")

local config = {}

local MARKERS_AT_ONCE = 500

-- These would refuse jobs that were let in past them, so they are applied after the jobs.
local REFUSES_JOBS = { max_waiting = true, group_max_waiting = true }

---@param result any
---@param message? string
---@return any
local function unless_failed(result, message)
  return result or exit.fail("stopped early; run the import again for the rest: %s", message)
end

--- Returns those of some settings that are to be applied before the jobs, or else after them.
---@param settings? table
---@param is_before boolean
---@return table
local function due(settings, is_before)
  local chosen = {}
  for name, value in pairs(settings or {}) do
    if is_before == not REFUSES_JOBS[name] then
      chosen[name] = value
    end
  end
  return chosen
end

---@param queue any
---@param wanted table
local function apply_settings(queue, wanted)
  local stored, count = unless_failed(inspect_settings.read(queue)), wanted.partitions
  stored.partitions = stored.partitions > 1 and stored.partitions or nil
  for name, value in pairs(wanted) do
    if stored[name] ~= nil and json.encode(stored[name]) ~= json.encode(value) then
      output.note("the queue keeps its own setting %s", name)
    end
    wanted[name] = stored[name] == nil and name ~= "partitions" and value or nil
  end
  if next(wanted) then
    unless_failed(queue:configure(wanted))
  end
  if count and not stored.partitions then
    local ok, message, code = queue:configure({ partitions = count })
    if code == "conflict" or code == "invalid" then
      output.note("the queue keeps its one partition: %s", message)
    else
      unless_failed(ok, message)
    end
  end
end

---@param queue any
---@param line table
---@param is_before boolean
local function apply_group(queue, line, is_before)
  local group, overrides = queue:group(line.group), due(line.settings, is_before)
  if next(overrides) then
    unless_failed(group:configure(overrides))
  end
  if line.paused and is_before then
    unless_failed(group:pause())
  end
end

---@param queue any
---@param line table
---@return boolean? is_registered
local function apply_schedule(queue, line)
  local ok, message, code = queue_lines.prepare_schedule(queue, line)()
  if code == "invalid" or code == "too_big" then
    return output.note("left out the schedule '%s': %s", line.key, message)
  end
  return unless_failed(ok, message)
end

--- Applies what has to hold before the first job can run. Settings come first, since they may change the partitions.
---@param queue any
---@param lines fun(): fun(): table? goes through the lines
function config.before_jobs(queue, lines)
  for line in lines() do
    if line.kind == "settings" then
      apply_settings(queue, due(line.settings, true))
    end
  end
  unless_failed(inspect_settings.read(queue)) -- The jobs are then sent to the right partitions at once.
  for line in lines() do
    if line.kind == "group" then
      apply_group(queue, line, true)
    elseif line.kind == "signal" then
      unless_failed(queue_lines.store_signal(queue, line))
    end
  end
end

---@param queue any
---@param lines fun(): fun(): table?
---@return integer refused how many schedules the queue cannot have
function config.after_jobs(queue, lines)
  local markers, is_scheduled, refused = {}, {}, 0
  for _, schedule in ipairs(unless_failed(queue:schedules())) do
    is_scheduled[schedule.key] = true
  end
  for line in lines() do
    if line.kind == "settings" then
      apply_settings(queue, due(line.settings, false))
    elseif line.kind == "group" then
      apply_group(queue, line, false)
    elseif line.kind == "schedule" and not is_scheduled[line.key] then
      refused = refused + (apply_schedule(queue, line) and 0 or 1)
    elseif line.kind == "marker" then
      markers[#markers + 1] = line
    end
    if #markers == MARKERS_AT_ONCE then
      unless_failed(queue_lines.store_markers(queue, markers))
      markers = {}
    end
  end
  unless_failed(queue_lines.store_markers(queue, markers))
  return refused
end

return config
