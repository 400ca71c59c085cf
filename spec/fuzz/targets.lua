-- What jobq parses, and what has to hold for any bytes. An input's first byte picks the target. A raised error is
-- a finding, like a sanitizer's report.
local core = ...
package.path, package.loaded["jobq.core"] = "lua/?.lua;" .. package.path, core

-- LuaJIT's compiler holds its buffers by pointers that lie outside them, which look like leaks.
if jit then
  jit.off()
end

---@param a any
---@param b any
---@return boolean
local function same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then
    return a == b
  end
  for key, value in pairs(a) do
    if not same(value, b[key]) then
      return false
    end
  end
  return #a == #b
end

---@param bytes string
---@param piece integer
---@param strlists? boolean
---@return table replies
---@return boolean accepted
local function read(bytes, piece, strlists)
  local reader, replies, accepted = core.reader(), { strlists = strlists }, true
  for at = 1, #bytes, piece do
    accepted = accepted and reader:feed(bytes:sub(at, at + piece - 1), replies) ~= nil
  end
  reader:close()
  replies.open = nil -- the reader's workspace, and no reply
  return replies, accepted
end

--- A value that can be packed comes back as one that packs the same.
---@param value any
local function check_round_trip(value)
  local packed, _, code = core.pack(value, "value")
  assert(packed or code == "invalid" or code == "too_big", code)
  assert(not packed or core.pack(core.unpack(packed), "value") == packed, "the value changed on its way")
end

---@param fields string[]
local function check_details(fields)
  local job = core.decode(fields)
  local name, args, problem = job.name, job.args, job.problem
  assert(type(name) == "string" and (type(args) == "table" or type(problem) == "string"), "neither job nor problem")
  if args then
    check_round_trip(args)
  end
end

--- How the bytes are split makes no difference, and any list of strings can be taken for a job's details.
---@param bytes string
---@param strlists boolean
local function check_replies(bytes, strlists)
  local whole, accepted = read(bytes, #bytes + 1, strlists)
  local split, accepted_split = read(bytes, #bytes % 7 + 1, strlists)
  assert(accepted == accepted_split and same(whole, split), "the replies depend on how they arrive")
  for _, position in ipairs(whole.errors or {}) do
    assert(type(whole[position].err) == "string", "an error without a text")
  end
  for _, reply in ipairs(whole) do
    local fields = {}
    for _, field in ipairs(type(reply) == "table" and reply or { reply }) do
      fields[#fields + 1] = type(field) == "string" and field or nil
    end
    check_details(fields)
  end
end

local QUEUE = require("jobq").new({ url = "unix:///nowhere" }):queue("q") -- Nothing here connects.

local targets = {}

--- Replies, read as lists and as strlists.
function targets.r(bytes)
  check_replies(bytes, false)
  check_replies(bytes, true)
end

--- Stored jobs: the fields and values of a hash, one to a line.
function targets.d(bytes)
  local fields = {}
  for field in (bytes .. "\n"):gmatch("(.-)\n") do
    fields[#fields + 1] = field
  end
  check_details(fields)
end

--- MessagePack: tables in arguments, results and progress.
function targets.m(bytes)
  local value = core.unpack(bytes)
  if type(value) ~= "nil" then
    check_round_trip(value)
  end
end

--- Lines of jobq import. Values that it accepts come back the same from the JSON that an export would write.
function targets.i(bytes)
  local exact_json, json = require("jobq.util.exact_json"), require("jobq.util.json")
  local job_line = require("jobq.inspect.transfer.job_line")
  local line, problem = job_line.decode(bytes)
  local entry
  if line and line.kind ~= nil then
    local ok, misuse = pcall(require("jobq.inspect.transfer.queue_lines").check, QUEUE, line)
    assert(ok or misuse:find("jobq: ", 1, true), misuse)
    return
  elseif line then
    local ok
    ok, entry, problem = pcall(job_line.read, "q", line)
    if not ok then
      entry, problem = nil, assert(entry:match("jobq: (.*)"), entry)
    end
  end
  assert(entry or type(problem) == "string", "neither job nor problem")
  if entry then
    local words = core.job_words(entry.encoded_job)
    words[1] = "jobq:job"
    local args = core.verbatim(core.decode, words).args
    local back = exact_json.read(core.verbatim(json.decode, json.encode(exact_json.write(args))))
    assert(core.pack(back, "args") == core.pack(args, "args"), "the arguments changed on their way")
    assert(require("jobq.inspect.transfer.store").pack(entry))
  end
end

--- Prepared lines. A job that one gives is prepared as a line that gives the same job.
function targets.p(bytes)
  local job_fields, prepared = require("jobq.queue.job_fields"), require("jobq.queue.prepared")
  local job, message, code = prepared.read(bytes)
  assert(job or type(message) == "string" and (code == "invalid" or code == "too_big"), "neither job nor refusal")
  if job then
    local stored = core.verbatim(job_fields.decode, core.job_words(job.encoded_job))
    local line = assert(prepared.methods.prepare({ name = job.queue, _hooks = {} }, stored.name, stored.args))
    local back = core.verbatim(job_fields.decode, core.job_words(assert(prepared.read(line)).encoded_job))
    assert(not line:find("[^ -~]"), "the line is not ASCII")
    assert(back.name == stored.name and core.pack(back.args, "") == core.pack(stored.args, ""), "the job changed")
  end
end

--- Zone files. With any offsets that they give, a daily schedule has a later tick within a few days.
function targets.z(bytes)
  local now = 1800000000
  local offsets, problem = require("jobq.util.zone").parse(bytes, now)
  assert(offsets and offsets:find("^0:") or type(problem) == "string", "neither offsets nor problem")
  if offsets then
    local timing = require("jobq.util.cron").compile("30 2 * * *", "Zone")
    local tick = dofile("src/scripts/features/schedules/cron.lua").next_tick(timing, now * 1e6, offsets)
    assert(tick > now * 1e6 and tick < (now + 4 * 86400) * 1e6, "no tick in time")
  end
end

--- Backoff lists as a flag gives them, which come back from a header as they went in; and the letters of any header.
function targets.b(bytes)
  assert(type(core.read_options(bytes).attempts) ~= "nil", "an option lost its default")
  local given = require("jobq.cli.values").backoff(bytes)
  local problem, letters = core.check_defaults({ backoff = given })
  local stored = not problem and core.read_options(letters).backoff
  for i, pause in ipairs(stored and type(given) == "table" and given or {}) do
    assert(#stored == #given and math.abs(stored[i] - pause) <= 0.0011, "the list changed on its way")
  end
end

--- Short texts that Redis holds for workflows, history and settings, and those of cursors.
function targets.s(bytes)
  local positions, protocol = require("jobq.protocol.positions"), require("jobq.protocol.workflow")
  local keys, kinds = protocol.parse_names(bytes)
  assert(#keys == #kinds and protocol.parse_names(protocol.entry_name("s", bytes))[1] == bytes, "a name changed")
  local family, position = protocol.parse_child_id(bytes)
  assert(not family or bytes == "child:" .. family .. ":" .. position, "a child's id changed")
  local token, number = protocol.parse_undo_id(bytes)
  assert(not token or bytes == "undo:" .. token .. ":" .. number, "an undo's id changed")
  assert(select(2, protocol.parse_step_name(protocol.step_name(bytes, "a5"))) == bytes, "a step's key changed")
  require("jobq.queue.workflow_record").parent(bytes)
  protocol.has_ended(bytes, 1)
  assert(protocol.state_of(bytes) ~= nil, "an ending has no state")
  assert(positions.unescape(positions.escape(bytes)) == bytes and positions.unescape(bytes), "a position changed")
  require("jobq.protocol.buckets").parse(bytes)
  require("jobq.protocol.features").find_unknown(bytes)
  require("jobq.protocol.settings").parse(bytes)
end

--- A job's story as Redis holds it, and its error as the tools group it and show it.
function targets.h(bytes)
  local causes, story = require("jobq.inspect.causes"), require("jobq.queue.story")
  for _, line in ipairs(story.read_log(bytes)) do
    assert(type(line.message) == "string", "a line has no text")
  end
  story.read_history(bytes)
  local line = { at = 1800000000, attempt = 2, message = bytes }
  assert(story.read_log(story.write_log({ line }))[1].message == bytes, "a line changed on its way")
  assert(#require("jobq.protocol.story").cut_error(bytes:rep(3)) <= 1001, "an error is too long")
  assert(causes.of({ error = bytes }) and causes.variant_of({ error = bytes }))
  assert(require("jobq.util.secrets").masked(bytes))
  assert(not require("jobq.util.log").printable(bytes):find("[%z\1-\31\127]"), "a control character is left")
end

--- What people type: the values of flags, URLs and cron expressions. Each gives a value or says what is wrong.
function targets.t(bytes)
  local values = require("jobq.cli.values")
  local parsers = { values.seconds, values.period, values.rate, values.moment, values.on, values.job_options }
  table.insert(parsers, require("jobq.util.url").parse)
  table.insert(parsers, require("jobq.util.cron").compile)
  for _, parse in ipairs(parsers) do
    local value, problem = parse(bytes)
    assert(value or type(problem) == "string", "neither value nor problem")
  end
end

return function(input)
  (targets[input:sub(1, 1)] or targets.m)(input:sub(2))
end
