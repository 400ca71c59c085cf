-- A job's log and history, from the fields of its hash and back. protocol/story.lua has their forms.
local by_id = require("jobq.queue.by_id")
local core = require("jobq.core")
local protocol = require("jobq.protocol.story")

local story = { methods = {} }

---@alias jobq.LogLine {at: number, attempt: integer, message: string}

---@class jobq.PastRun
---@field attempt integer
---@field ended_at number
---@field worker? string
---@field outcome "failed"|"timeout"|"crashed"|"interrupted"
---@field error? string
---@field step? string

--- Returns the lists in a field that start with two numbers. The field may be damaged.
---@param packed? string
---@return any[][]
local function rows_of(packed)
  local stored, rows = packed and core.unpack(packed), {}
  for _, row in ipairs(type(stored) == "table" and stored or {}) do
    rows[#rows + 1] = type(row) == "table" and type(row[1]) == "number" and type(row[2]) == "number" and row or nil
  end
  return rows
end

---@param packed? string
---@return jobq.LogLine[]
function story.read_log(packed)
  local lines = {}
  for i, row in ipairs(rows_of(packed)) do
    lines[i] = { at = row[1] / 1e6, attempt = row[2], message = tostring(row[3]) }
  end
  return lines
end

---@param packed? string
---@return jobq.PastRun[]?
function story.read_history(packed)
  local runs = {}
  for i, row in ipairs(rows_of(packed)) do
    runs[i] = { attempt = row[1], ended_at = row[2] / 1e6, worker = row[3] or nil, outcome = row[4] }
    runs[i].error = row[5] or nil
    runs[i].step = row[6] or nil
  end
  return runs[1] and runs
end

---@param number integer
---@param bytes integer
---@return string
local function big_endian(number, bytes)
  return bytes == 0 and "" or big_endian(math.floor(number / 256), bytes - 1) .. string.char(number % 256)
end

---@param lines jobq.LogLine[]
---@return string
function story.write_log(lines)
  local parts = {}
  for i, line in ipairs(lines) do
    local message = line.message:sub(1, protocol.MAX_LINE_BYTES)
    local time, attempt = big_endian(math.floor(line.at * 1e6 + 0.5), 8), big_endian(line.attempt, 4)
    parts[i] = "\147\207" .. time .. "\206" .. attempt .. "\218" .. big_endian(#message, 2) .. message
  end
  return protocol.to_log(table.concat(parts), #parts)
end

---@param runs jobq.PastRun[]
---@return string
function story.write_history(runs)
  local rows = {}
  for i = math.max(#runs - protocol.MAX_RUNS, 0) + 1, #runs do
    local run, ended = runs[i], math.floor(runs[i].ended_at * 1e6 + 0.5)
    local message = run.error and protocol.cut_error(run.error) or false
    table.insert(rows, { run.attempt, ended, run.worker or false, run.outcome, message, run.step or false })
  end
  return (assert(core.pack(rows, "the history")))
end

--- Returns a job's log, with its state.
---@param queue jobq.Queue
---@param given string|integer
---@param copy? string which copy is meant, from an earlier answer
---@return {lines: jobq.LogLine[], state: string, copy: string}?
---@return string? message
---@return string? code
function story.fetch_log(queue, given, copy)
  return by_id.run(queue, given, "job", function(partitions, id)
    local reply, message, code = partitions:call({ script = "log", words = { id, copy }, id = id })
    return type(reply) == "table" and { lines = story.read_log(reply[1]), state = reply[2], copy = reply[3] },
      message,
      code
  end)
end

---@param self jobq.Queue
---@param id string|integer
---@return jobq.LogLine[]? lines
---@return string? message
---@return string? code
function story.methods.log(self, id)
  local found, message, code = story.fetch_log(self, id)
  if not found then
    return nil, message, code
  end
  return found.lines
end

return story
