-- What ties a job to a workflow, as the keys `checkpoints` and `tie` of its line in an export, and back.
local Partitions = require("jobq.storage.partitions")
local check = require("jobq.util.check")
local copies = require("jobq.queue.copies")
local core = require("jobq.core")
local exact_json = require("jobq.util.exact_json")
local protocol = require("jobq.protocol.workflow")

local workflow_line = {}

local KIND = protocol.KIND
local NAMES = { [KIND.step] = "step", [KIND.sleep] = "sleep", [KIND.await] = "await" }
local NAMES_IN_FIELD = 100
local COUNT = check.whole(0)
local BYTES = check.rule("a string", function(value)
  return type(value) == "string"
end)
local TOKEN = check.matching("^" .. ("%x"):rep(protocol.TOKEN_DIGITS) .. "$", "20 hex digits")
local CHECKPOINTS = { token = TOKEN, revivals = COUNT, entries = check.table }
-- stylua: ignore
local ENTRY = {
  key = check.matching(".", "a string"), kind = check.one_of("step", "sleep", "await"), value = check.anything,
  ends_at = check.seconds(1e9, 9e9), queues = check.table, endings = check.table, state = check.table,
}
-- stylua: ignore
local AWAIT = {
  done = COUNT, failed = COUNT, bytes = COUNT, round = COUNT, rest = BYTES, failures = check.table,
  partial = check.boolean, sealed = check.boolean, final = check.boolean, overflow = check.boolean,
}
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

--- In `queues`, false stands for the parent's own queue, which may get another name.
---@param recall function
---@param own_queue string
---@param entry table gets the await's fields
---@param number integer
---@param stored jobq.Await
local function add_await(recall, own_queue, entry, number, stored)
  entry.state, entry.endings, entry.queues = {}, {}, core.unpack(recall("queues", 1, number))
  for i = 2, #entry.queues, 2 do
    entry.queues[i] = entry.queues[i] ~= own_queue and entry.queues[i]
  end
  for name in pairs(AWAIT) do
    entry.state[name] = stored[name]
  end
  while #entry.endings < stored.total do
    local page = recall("endings", #entry.endings + 1, number)
    table.move(page, 1, #page, #entry.endings + 1, entry.endings)
  end
end

---@param partitions jobq.Partitions
---@param job jobq.ExportedRecord
---@return table? checkpoints nil if it has live children
local function read_checkpoints(partitions, job)
  local recall, found = recaller(partitions, job), { token = job.token, entries = {} }
  local page = recall("entries", 1)
  local keys, kinds = protocol.parse_names(page[3])
  local values = page[1]
  found.revivals = page[2]
  while #values < #keys do
    page = recall("entries", #values + 1)
    table.move(page[1], 1, #page[1], #values + 1, values)
  end
  for number, key in ipairs(keys) do
    local entry, value = { key = key, kind = NAMES[kinds[number]] }, values[number]
    if entry.kind == "await" then
      local state = core.unpack(value)
      if job.state ~= "dead" and not (state.final or protocol.is_over(state)) then
        return nil
      end
      add_await(recall, partitions.name, entry, number, state)
    elseif entry.kind == "sleep" then
      entry.ends_at = tonumber(value) and value / 1e6
    elseif value ~= "" then
      entry.value = core.verbatim(core.unpack, value)
    end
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

---@param given any
---@param rules table<string, jobq.Rule>
---@param path string
---@param ... string the keys that it must have
---@return table
local function checked(given, rules, path, ...)
  for name, value in pairs(check.value(given, check.table, path)) do
    given[name] = name == "value" and value or exact_json.unbox(value)
  end
  for _, name in ipairs({ ... }) do
    check.value(given[name], rules[name], ("option '%s.%s'"):format(path, name))
  end
  return check.options(given, rules, path .. ".")
end

---@param fields table<string, string> of the hash of checkpoints
---@param entry table
---@param number integer
---@param token string
---@param queue string
---@return string state in MessagePack
local function write_await(fields, entry, number, token, queue)
  checked(entry, ENTRY, "entry", "queues", "endings", "state")
  local state = checked(entry.state, AWAIT, "state", "done", "failed", "bytes", "round")
  state.family = (token .. core.sha1(entry.key)):sub(1, protocol.FAMILY_DIGITS)
  state.total = #entry.endings
  state.targets = {}
  for position, ending in ipairs(entry.endings) do
    fields[("%d.%d"):format(number, position)] = check.value(ending, check.or_false(BYTES), "each ending") or nil
  end
  fields["f" .. state.family] = tostring(number)
  for i = 2, #entry.queues, 2 do
    entry.queues[i] = check.value(entry.queues[i] or queue, check.name, "each queue")
    entry.queues[i + 1] = check.value(exact_json.unbox(entry.queues[i + 1]), COUNT, "each queue's count")
  end
  fields["q" .. number] = core.pack(entry.queues, "queues") or check.misuse("'entry.queues' is too large")
  fields.awaits = (fields.awaits or " ") .. number .. " "
  fields.open = (fields.open or " ") .. (state.final and "" or number .. " ")
  for _, count in ipairs({ "total", "done", "failed" }) do
    fields[count] = ("%d"):format((fields[count] or 0) + state[count])
  end
  return assert(core.pack(state, "the await"))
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
  local bytes = 0
  for number, written in ipairs(checkpoints.entries) do
    local entry, names =
      checked(written, ENTRY, "entry", "key", "kind"), ("k%d"):format(math.ceil(number / NAMES_IN_FIELD))
    local value, problem = "", nil ---@type string?, string?
    if entry.kind == "await" then
      value = write_await(fields, entry, number, checkpoints.token, queue)
      bytes = bytes + #fields["q" .. number] + entry.state.bytes - #value
    elseif entry.kind == "sleep" then
      value = entry.ends_at and ("%.0f"):format(entry.ends_at * 1e6) or ""
    elseif type(entry.value) ~= "nil" then
      value, problem = core.pack(entry.value, "a step's value")
    end
    if not value or fields["n:" .. entry.key] then
      check.misuse("%s", problem or "two checkpoints have one key")
    end
    fields["v" .. number] = value
    fields["n:" .. entry.key] = KIND[entry.kind] .. number
    fields[names] = (fields[names] or "") .. protocol.entry_name(KIND[entry.kind], entry.key)
    bytes = bytes + #entry.key + #value
  end
  fields.bytes = ("%d"):format(bytes)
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
