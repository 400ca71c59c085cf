-- The fields of a record that show a job's workflow.
local core = require("jobq.core")
local protocol = require("jobq.protocol.workflow")

local workflow_record = {}

local STATES = { ["?"] = "done" }
for state, mark in pairs(protocol.MARK) do
  STATES[mark] = state
end

---@alias jobq.CheckpointRecord {key: string, kind: string, state: string, ended_at?: number}
---@alias jobq.UndoRecord {key: string, queue: string, id: string, state: string}

---@class jobq.Record
---@field steps? string[] the keys of what it remembers, in order
---@field checkpoints? jobq.CheckpointRecord[]
---@field undos? jobq.UndoRecord[]
---@field signals? string[] the names that it waits for
---@field timeout_at? number when it stops waiting for those
---@field parent? {queue: string, id: string}
---@field children? {total: integer, done: integer, failed: integer}

---@param text? string a field jobq:parent
---@return {queue: string, id: string}?
function workflow_record.parent(text)
  local _, address, id = protocol.parse_parent(text or "")
  return address and { queue = address:match("%S+$"), id = id }
end

---@param keys string[]
---@param kinds string[]
---@param stamps string
---@return jobq.CheckpointRecord[]
function workflow_record.read_entries(keys, kinds, stamps)
  local entries = {}
  for number, key in ipairs(keys) do
    local last = number * protocol.STAMP_BYTES
    local first = last - protocol.STAMP_BYTES + 1
    local time = tonumber(stamps:sub(first + 1, last)) or 0
    local state = STATES[stamps:sub(first, first)] or "done"
    entries[number] = { key = key, kind = protocol.KIND_NAMES[kinds[number]], state = state }
    entries[number].ended_at = time > 0 and time / 1e6 or nil
  end
  return entries
end

--- A sleep is stamped with the time at which it is to end. A promotion or the job's end can come before that.
---@param job jobq.Record
---@param entries jobq.CheckpointRecord[]
local function correct_waits(job, entries)
  local is_asleep, bound = job.reason == "sleep", job.ended_at
  for i = #entries, 1, -1 do
    local entry = entries[i]
    if entry.kind == "sleep" and is_asleep then
      is_asleep = false
      entry.state = "waiting"
      entry.ended_at = nil
    elseif entry.kind == "sleep" and entry.ended_at then
      local is_cut_short = job.ended_at and entry.ended_at > job.ended_at and (job.run_at or 0) > job.ended_at
      entry.state = is_cut_short and "cancelled" or "done"
      entry.ended_at = math.min(entry.ended_at, bound or job.run_at or math.huge)
    elseif entry.state == "waiting" and job.ended_at then
      entry.state = "cancelled"
    end
    bound = entry.kind ~= "undo" and entry.ended_at or bound
  end
end

---@param job jobq.Record
---@param token string
---@param listed string for each undo, a space, its number, a colon and its queue
---@return jobq.UndoRecord[]?
local function read_undos(job, token, listed)
  local queues, undos = {}, {}
  for number, queue in listed:gmatch(" (%d+):(%S+)") do
    queues[tonumber(number)] = queue
  end
  for number, entry in ipairs(job.checkpoints) do
    if entry.kind == "undo" and not queues[number] then
      entry.state = "dropped"
    elseif entry.kind == "undo" then
      entry.state = entry.state == "registered" and job.ended_at and "pending" or entry.state
      local id = protocol.undo_id(token, number)
      undos[#undos + 1] = { key = entry.key, queue = queues[number], id = id, state = entry.state }
    end
  end
  return undos[1] and undos
end

--- Adds the step that is under way, or else the one that has failed.
---@param job jobq.Record
---@param fields table<string, string>
local function add_unfinished_step(job, fields)
  local under_way = job.state == "running" and fields["jobq:step"]
  local _, key = protocol.parse_step_name(under_way or job.state ~= "done" and fields["jobq:failed_step"] or "")
  for _, stored in ipairs(key and job.steps or {}) do
    if stored == key then
      return
    end
  end
  if key then
    job.checkpoints = job.checkpoints or {}
    local entry = { key = key, kind = "step", state = under_way and "running" or "failed" }
    entry.ended_at = not under_way and job.state == "dead" and job.ended_at or nil
    table.insert(job.checkpoints, entry)
  end
end

---@param job jobq.Record
---@param fields table<string, string> of its hash
---@param stored? any[] what the hook `record` of src/scripts/features/workflow/hooks.lua has added
function workflow_record.add(job, fields, stored)
  job.parent = workflow_record.parent(fields["jobq:parent"])
  if stored then
    local keys, kinds = protocol.parse_names(stored[1])
    job.steps = keys
    job.checkpoints = workflow_record.read_entries(keys, kinds, stored[5])
    correct_waits(job, job.checkpoints)
    job.undos = read_undos(job, fields["jobq:memory"], stored[6])
    job.signals = stored[7] and core.unpack(stored[7])
    job.timeout_at = stored[8] and tonumber(stored[8]) / 1e6 or nil
  end
  if stored and stored[2] then
    job.children = { total = stored[2] + 0, done = (stored[3] or 0) + 0, failed = (stored[4] or 0) + 0 }
  end
  add_unfinished_step(job, fields)
end

--- Returns the key of the step in which a job's last run has failed.
---@param job jobq.Record
---@return string?
function workflow_record.failed_step(job)
  local last = job.checkpoints and job.checkpoints[#job.checkpoints]
  return last and last.kind == "step" and last.state == "failed" and last.key or nil
end

return workflow_record
