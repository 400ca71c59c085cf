-- What ties a job to a workflow, as the keys `checkpoints` and `tie` of its line in an export, and back.
local Partitions = require("jobq.storage.partitions")
local check = require("jobq.util.check")
local copies = require("jobq.queue.copies")
local core = require("jobq.core")
local entries = require("jobq.inspect.transfer.checkpoint_entries")
local protocol = require("jobq.protocol.workflow")
local workflow_record = require("jobq.queue.workflow_record")

local workflow_line = {}

local KIND, MARK, checked = protocol.KIND, protocol.MARK, entries.checked
local NAMES_IN_FIELD = 100
local COUNT, TIME = check.whole(0), check.seconds(1e9, 9e9)
local BYTES = check.string
local TOKEN = check.matching("^" .. ("%x"):rep(protocol.TOKEN_DIGITS) .. "$", "20 hex digits")
local CHECKPOINTS = { token = TOKEN, revivals = COUNT, entries = check.table, undone = check.boolean }
local STATUS = check.rule("a checkpoint's state", function(value)
  return MARK[value] or value == "dropped"
end)
-- stylua: ignore
local ENTRY = {
  key = check.matching(".", "a string"), kind = check.one_of("step", "sleep", "await", "receive", "undo"),
  status = STATUS, ended_at = TIME, value = check.anything, ends_at = TIME, signal = check.table, job = check.table,
  queues = check.table, endings = check.table, state = check.table, names = check.list_of(BYTES),
  keys = check.list_of(BYTES),
}
local IS_UNDER_WAY = { pending = true, enqueued = true }
local TIE = { generation = COUNT, partition = COUNT, partitions = check.whole(1), in_own_queue = check.boolean }

--- Raises a failed call as a table, which `workflow_line.write` catches.
---@param reply any
---@return any
local function must(reply, message, code)
  if code then
    error({ message = message, code = code }, 0)
  elseif not reply then
    error({ problem = "what it had remembered is gone" }, 0)
  end
  return reply
end

---@param partitions jobq.Partitions
---@param job jobq.ExportedRecord
---@return fun(part: string, first: integer, number?: integer): any
local function recaller(partitions, job)
  local partition = job.group and partitions:of_group(job.group) or partitions:of(job.id)
  return function(...)
    return must(partitions:call({ script = "recall", words = { job.token, ... }, position = partition.index + 1 }))
  end
end

--- Tells whether a job has live children, or undos that have yet to end.
---@param job jobq.ExportedRecord
---@param kinds string[]
---@param values string[]
---@return boolean
local function has_live_relatives(job, kinds, values)
  for _, undo in ipairs(job.undos or {}) do
    if IS_UNDER_WAY[undo.state] then
      return true
    end
  end
  for number, kind in ipairs(job.state ~= "dead" and kinds or {}) do
    local state = kind == KIND.await and core.unpack(values[number])
    if state and not (state.final or protocol.is_over(state)) then
      return true
    end
  end
  return false
end

---@param partitions jobq.Partitions
---@param job jobq.ExportedRecord
---@return table? checkpoints nil if it cannot move
local function read_checkpoints(partitions, job)
  local recall = recaller(partitions, job)
  local page, stamps = recall("entries", 1), recall("stamps", 1)
  local keys, kinds = protocol.parse_names(page[3])
  local values = page[1]
  local found = { token = job.token, entries = {}, revivals = page[2], undone = page[4] == 1 or nil }
  while #values < #keys do
    page = recall("entries", #values + 1)
    table.move(page[1], 1, #page[1], #values + 1, values)
  end
  if has_live_relatives(job, kinds, values) then
    return nil
  end
  for number, stored in ipairs(workflow_record.read_entries(keys, kinds, stamps)) do
    local entry = { key = stored.key, kind = stored.kind, status = stored.state, ended_at = stored.ended_at }
    local shown = job.checkpoints[number]
    entry.status = shown and shown.state == "dropped" and "dropped" or entry.status
    entries.WRITERS[entry.kind](entry, values[number], { recall = recall, queue = partitions.name, number = number })
    found.entries[number] = entry
  end
  return found
end

---@param partitions jobq.Partitions
---@param job jobq.ExportedRecord
---@return table? tie nil if its parent is live
local function read_tie(partitions, job)
  if job.state ~= "dead" then
    return nil
  end
  local parent = { _partitions = Partitions.new(partitions.router, job.parent.queue) }
  for _, copy in ipairs(must(copies.of(parent, job.parent.id))) do
    if copies.LIVE[copy.state] and copy.steps then
      return nil
    end
  end
  local generation, index, count = job.parent_field:match("^(%d+) (%d+) (%d+)")
  local tie = { generation = tonumber(generation), partition = tonumber(index), partitions = tonumber(count) }
  tie.in_own_queue = job.parent.queue == partitions.name
  return tie
end

--- Returns the two keys for a live or dead job. A job that cannot move lacks one that it needs.
---@param partitions jobq.Partitions
---@param job jobq.ExportedRecord
---@return {checkpoints?: table, tie?: table, problem?: string}? keys
---@return string? message
---@return string? code
function workflow_line.write(partitions, job)
  local ok, found = pcall(function()
    local tie = job.parent and read_tie(partitions, job)
    return {
      tie = tie,
      checkpoints = job.steps and (tie or not job.parent) and read_checkpoints(partitions, job) or nil,
    }
  end)
  if not ok and type(found) ~= "table" then
    error(found, 0)
  elseif found.code then
    return nil, found.message, found.code
  end
  return found
end

--- Returns the fields and values of the hash of checkpoints, which docs/format.md describes. It raises as a misuse.
---@param queue string
---@param id string
---@param given table
---@return string[] words
function workflow_line.read_checkpoints(queue, id, given)
  local checkpoints = checked(given, CHECKPOINTS, "checkpoints", "token", "entries")
  local fields =
    { id = id, count = tostring(#checkpoints.entries), revivals = ("%d"):format(checkpoints.revivals or 0) }
  local target = { fields = fields, queue = queue, token = checkpoints.token, number = 0, bytes = 0 }
  for number, written in ipairs(checkpoints.entries) do
    local entry, hundred = checked(written, ENTRY, "entry", "key", "kind"), math.ceil(number / NAMES_IN_FIELD)
    if fields["n:" .. entry.key] then
      check.misuse("two checkpoints have one key")
    end
    target.number = number
    local value = entries.READERS[entry.kind](entry, target)
    local mark = MARK[entry.status] or entry.kind == "undo" and MARK.registered or MARK.done
    fields["v" .. number] = value
    fields["n:" .. entry.key] = KIND[entry.kind] .. number
    fields["k" .. hundred] = (fields["k" .. hundred] or "") .. protocol.entry_name(KIND[entry.kind], entry.key)
    fields["t" .. hundred] = (fields["t" .. hundred] or "") .. protocol.stamp(mark, (entry.ended_at or 0) * 1e6)
    target.bytes = target.bytes + #entry.key + #value
  end
  fields.bytes = ("%d"):format(target.bytes)
  fields.undone = checkpoints.undone and "1" or nil
  local words = {}
  for field, value in pairs(fields) do
    words[#words + 1] = field
    words[#words + 1] = value
  end
  return words
end

--- Returns a dead child's field jobq:parent. It raises as a misuse.
---@param queue string the one that the child is imported into
---@param line {tie: table, parent: table}
---@return string
function workflow_line.read_tie(queue, line)
  local tie = checked(line.tie, TIE, "tie", "generation", "partition", "partitions")
  local parent = checked(line.parent, { queue = check.name, id = BYTES }, "parent", "queue", "id")
  local address = ("%d %d %s"):format(tie.partition, tie.partitions, tie.in_own_queue and queue or parent.queue)
  return ("%d %s %s"):format(tie.generation, address, parent.id)
end

return workflow_line
