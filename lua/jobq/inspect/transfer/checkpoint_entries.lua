-- Each kind of checkpoint as an entry of an export's line, and back. docs/format.md describes what Redis stores.
local awaited = require("jobq.queue.awaited")
local check = require("jobq.util.check")
local core = require("jobq.core")
local exact_json = require("jobq.util.exact_json")
local job_fields = require("jobq.queue.job_fields")
local protocol = require("jobq.protocol.workflow")

local entries = {}

local ANY, COUNT, TIME = check.anything, check.whole(0), check.seconds(1e9, 9e9)
local BYTES = check.string
local NAME = check.rule("a string of 1 to 512 bytes", function(value)
  return type(value) == "string" and core.check_id(value)
end)
-- stylua: ignore
local AWAIT = {
  done = COUNT, failed = COUNT, bytes = COUNT, round = COUNT, rest = BYTES, failures = check.table,
  partial = check.boolean, sealed = check.boolean, final = check.boolean, overflow = check.boolean,
}
local RECEIVE = { names = check.list_of(NAME), began_at = TIME, timeout_at = TIME, final = check.boolean }
local HEARD = { name = NAME, sent_at = TIME }
local UNDO = { queue = check.name, name = ANY, args = ANY, opts = check.table, meta = ANY, tags = ANY, group = ANY }

--- Where an entry is being written from.
---@alias jobq.EntrySource {recall: jobq.Recaller, queue: string, number: integer}

--- The hash of checkpoints that is being made.
---@class jobq.EntryTarget
---@field fields table<string, string>
---@field queue string
---@field token string
---@field number integer of the entry
---@field bytes integer

--- Checks a table of a line, and returns a copy. It raises as a misuse.
---@param given any
---@param rules table<string, jobq.Rule>
---@param path string
---@param ... string the keys that it must have
---@return table
function entries.checked(given, rules, path, ...)
  for name, value in pairs(check.value(given, check.table, path)) do
    given[name] = name == "value" and value or exact_json.unbox(value)
  end
  for _, name in ipairs({ ... }) do
    check.value(given[name], rules[name], ("option '%s.%s'"):format(path, name))
  end
  return check.options(given, rules, path .. ".")
end

local checked = entries.checked

---@param value any
---@param what string
---@return string
local function pack(value, what)
  local packed, problem = core.pack(value, what)
  return packed or check.misuse("%s", problem) --[[@as string]]
end

---@param seconds? number
---@return integer?
local function microseconds(seconds)
  return seconds and math.floor(seconds * 1e6 + 0.5)
end

--- For each kind, a function that adds the stored value to an entry.
---@type table<string, fun(entry: table, value: string, source: jobq.EntrySource)>
entries.WRITERS = {}

--- For each kind, a function that returns the value to store.
---@type table<string, fun(entry: table, target: jobq.EntryTarget): string>
entries.READERS = {}

function entries.WRITERS.step(entry, value)
  if value ~= "" then
    entry.value = core.verbatim(core.unpack, value)
  end
end

function entries.READERS.step(entry)
  return type(entry.value) == "nil" and "" or pack(entry.value, "a step's value")
end

function entries.WRITERS.sleep(entry, value)
  entry.ends_at = tonumber(value) and value / 1e6
end

function entries.READERS.sleep(entry)
  return entry.ends_at and ("%.0f"):format(entry.ends_at * 1e6) or ""
end

function entries.WRITERS.receive(entry, value)
  local state = core.unpack(value) ---@type jobq.Receive
  entry.state = { names = state.names, began_at = state.began / 1e6, final = state.final }
  entry.state.timeout_at = state.deadline and state.deadline / 1e6
  if state.heard then
    entry.signal = { name = state.heard.name, sent_at = state.heard.at / 1e6 }
    entry.value = core.verbatim(core.unpack, state.heard.value)
  end
end

function entries.READERS.receive(entry)
  local given = checked(entry.state, RECEIVE, "state", "names", "began_at")
  local state = { names = given.names, began = microseconds(given.began_at), final = given.final }
  state.deadline = microseconds(given.timeout_at)
  if entry.signal then
    local signal = checked(entry.signal, HEARD, "signal", "name", "sent_at")
    local value = pack(type(entry.value) == "nil" or entry.value, "a signal's value")
    state.heard = { name = signal.name, at = microseconds(signal.sent_at), value = value }
  end
  return pack(state, "a receive")
end

--- An undo has no `queue` if that is its job's own, which may get another name.
function entries.WRITERS.undo(entry, value, source)
  local undo = core.unpack(value) ---@type jobq.StoredUndo
  entry.job = job_fields.write(undo.words) --[[@as table]]
  entry.job.queue = undo.queue ~= source.queue and undo.queue or nil
end

function entries.READERS.undo(entry, target)
  local job = checked(entry.job, UNDO, "job")
  local queue = job.queue or target.queue
  job.id = "undo"
  local options, problem = job_fields.read_options(job)
  local is_valid, encoded_job = core.encode_job(queue, nil, job.name, job.args, options)
  if not (options and is_valid) then
    check.misuse("the undo '%s': %s", entry.key, problem or encoded_job)
  end
  if entry.status ~= "dropped" then
    target.fields.undos = ("%s %d:%s"):format(target.fields.undos or "", target.number, queue)
  end
  return pack({ queue = queue, words = core.job_words(encoded_job) }, "an undo")
end

--- In `queues`, false stands for the parent's own queue, which may get another name.
function entries.WRITERS.await(entry, value, source)
  local stored, recall, number = core.unpack(value), source.recall, source.number
  local shape = assert(awaited.read_shape(recall, number, stored))
  entry.state = {}
  entry.endings = {}
  entry.queues = core.unpack(recall("queues", 1, number))
  entry.names = shape.names[1] and shape.names
  entry.keys = shape.keys
  for i = 2, #entry.queues, 2 do
    entry.queues[i] = entry.queues[i] ~= source.queue and entry.queues[i]
  end
  for name in pairs(AWAIT) do
    entry.state[name] = stored[name]
  end
  while #entry.endings < stored.total do
    local page = recall("endings", #entry.endings + 1, number)
    table.move(page, 1, #page, #entry.endings + 1, entry.endings)
  end
end

function entries.READERS.await(entry, target)
  local fields, number = target.fields, target.number
  local state = checked(entry.state, AWAIT, "state", "done", "failed", "bytes", "round")
  state.family = (target.token .. core.sha1(entry.key)):sub(1, protocol.FAMILY_DIGITS)
  state.total = #check.value(entry.endings, check.table, "'entry.endings'")
  state.targets = {}
  state.mark = protocol.MARK[entry.status]
  for position, ending in ipairs(entry.endings) do
    fields[("%d.%d"):format(number, position)] = check.value(ending, check.or_false(BYTES), "each ending") or nil
  end
  fields["f" .. state.family] = tostring(number)
  for i = 2, #check.value(entry.queues, check.table, "'entry.queues'"), 2 do
    entry.queues[i] = check.value(entry.queues[i] or target.queue, check.name, "each queue")
    entry.queues[i + 1] = check.value(exact_json.unbox(entry.queues[i + 1]), COUNT, "each queue's count")
  end
  fields["q" .. number] = pack(entry.queues, "'entry.queues'")
  if entry.names or entry.keys then
    state.shape = true
    fields["s" .. number] = awaited.pack_shape({ names = entry.names or {}, keys = entry.keys })
      or check.misuse("'entry.keys' is too large")
  end
  fields.awaits = (fields.awaits or " ") .. number .. " "
  fields.open = (fields.open or " ") .. (state.final and "" or number .. " ")
  for _, count in ipairs({ "total", "done", "failed" }) do
    fields[count] = ("%d"):format((fields[count] or 0) + state[count])
  end
  local value = pack(state, "the await")
  target.bytes = target.bytes + #fields["q" .. number] + state.bytes - #value
  return value
end

return entries
