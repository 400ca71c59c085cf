-- The lines of an export that are no jobs: settings, overrides, schedules, signals and markers. Each has a `kind`.
local check = require("jobq.util.check")
local core = require("jobq.core")
local exact_json = require("jobq.util.exact_json")
local group = require("jobq.queue.group")
local inspect_settings = require("jobq.inspect.settings")
local job_options = require("jobq.util.job_options")
local scan = require("jobq.storage.scan")
local schedule = require("jobq.queue.schedule")
local schema = require("jobq.storage.schema")
local settings = require("jobq.queue.settings")
local signal = require("jobq.queue.signal")

local queue_lines = {}

local MARKERS_AT_ONCE = 500

---@alias jobq.LineWriter fun(line: table)
---@alias jobq.LineSource fun(queue: jobq.Queue, write: jobq.LineWriter): any, string?, string?

--- The queue's own pause is left out, since an export is made of a paused queue.
---@type jobq.LineSource
function queue_lines.settings(queue, write)
  local stored, message, code = inspect_settings.read(queue)
  if stored then
    stored.paused = nil
    stored.partitions = stored.partitions > 1 and stored.partitions or nil
    stored.foreign_options = stored.foreign_options and job_options.write(stored.foreign_options)
  end
  if stored and next(stored) then
    write({ kind = "settings", settings = stored })
  end
  return stored, message, code
end

---@type jobq.LineSource
function queue_lines.groups(queue, write)
  return queue._partitions:walk({ script = "overridden" }, function(reply)
    for _, row in ipairs(reply[1]) do
      local state = core.unpack(row[2])
      local own = state.own
      if own then
        own.rate = inspect_settings.join_rate(own.rate, own.per)
        own.per = nil
      end
      write({ kind = "group", group = row[1], settings = own, paused = state.paused })
    end
    return true
  end)
end

---@type jobq.LineSource
function queue_lines.schedules(queue, write)
  local entries, message, code = queue._partitions:call({ script = "schedules" })
  for _, entry in ipairs(entries or {}) do
    local job, line = core.verbatim(core.decode, entry[3]), core.verbatim(schedule.from_reply, { entry })[1]
    job.opts.dedup = nil
    line.kind, line.next_at, line.held = "schedule", nil, nil
    line.opts, line.meta, line.group = job_options.write(job.opts), job.meta, job.group
    line.tags = job.tags
    write(line)
  end
  return entries, message, code
end

--- Signals have no index, so this scans for them.
---@type jobq.LineSource
function queue_lines.signals(queue, write)
  local partitions = queue._partitions
  local stored, message, code = schema.read(partitions, partitions.router:deadline())
  if not (stored and stored.features:find("signals")) then
    return stored, message, code
  end
  local prefix, seen = partitions.list[1].keys.base .. "signal:", {}
  return scan.each(partitions.router, prefix .. "*", function(keys)
    for _, key in ipairs(keys) do
      local name = key:sub(#prefix + 1)
      local found
      found, message, code = partitions:call({ script = "signals", words = { "whole", name } })
      if code then
        return nil, message, code
      elseif found and not seen[name] then
        seen[name] = true
        local value = core.verbatim(core.unpack, found[3])
        write({ kind = "signal", signal = name, value = value, sent_at = found[1] / 1e6, ends_at = found[2] / 1e6 })
      end
    end
    return true
  end)
end

--- Markers have no index, so this scans for them.
---@type jobq.LineSource
function queue_lines.markers(queue, write)
  local partitions = queue._partitions
  local stored, message, code = schema.read(partitions, partitions.router:deadline())
  if not stored then
    return nil, message, code
  end
  local pattern = partitions.router.config.layout == "plain" and "job:*"
    or ("%s:{%s[#}]*job:*"):format(partitions.router.config.prefix, partitions.name)
  local is_grouped = stored.features:find("groups") and true or nil
  return scan.each(partitions.router, pattern, function(keys)
    for position, partition in ipairs(partitions.list) do
      local prefix, ids = partition.keys.marker, {}
      for _, key in ipairs(keys) do
        ids[#ids + 1] = key:sub(1, #prefix) == prefix and key:sub(#prefix + 1) or nil
      end
      for first = 1, #ids, MARKERS_AT_ONCE do
        local words = table.move(ids, first, math.min(first + MARKERS_AT_ONCE - 1, #ids), 1, {})
        local found
        found, message, code = partitions:call({ script = "endless_markers", words = words, position = position })
        if not found then
          return nil, message, code
        end
        for _, row in ipairs(found) do
          write({ kind = "marker", marker = row[1], enqueued_at = -row[2] / 1e6, grouped = is_grouped })
        end
      end
    end
    return true
  end)
end

--- Turns the whole floats that stand in for numbers on LuaJIT into those.
---@param value any
---@return any
local function unbox_all(value)
  for key, item in pairs(type(value) == "table" and value or {}) do
    value[key] = unbox_all(item)
  end
  return exact_json.unbox(value)
end

local ID = check.rule("a string of 1 to 512 bytes, or an integer", core.check_id)
local ANY, TIME = check.anything, check.seconds(1e9, 9e9)
local EXACT = { args = true, meta = true, value = true } -- In these, a whole float stays one.

-- For each kind: the keys of its lines, those that they must have, and what checks the rest.
local KINDS = {
  settings = { keys = { settings = check.table }, needs = { "settings" } },
  group = { keys = { group = ID, settings = check.table, paused = check.boolean }, needs = { "group" } },
  signal = {
    keys = { signal = ID, value = ANY, sent_at = TIME, ends_at = TIME },
    needs = { "signal", "sent_at", "ends_at" },
  },
  marker = {
    keys = { marker = ID, enqueued_at = TIME, grouped = check.boolean },
    needs = { "marker" },
  },
  -- stylua: ignore
  schedule = {
    keys = {
      key = ANY, name = ANY, args = ANY, opts = check.table, meta = ANY, group = ANY, every = ANY, cron = ANY, tz = ANY,
      tags = ANY, declared = check.boolean,
    },
    needs = {},
  },
}

--- Returns a function that registers the schedule of a line. It raises as a misuse.
---@param queue jobq.Queue
---@param line table
---@return fun(): true?, string?, string?
function queue_lines.prepare_schedule(queue, line)
  local opts = job_options.read(line.opts)
  opts.meta, opts.tags, opts.group = line.meta, line.tags, line.group
  local given = { every = line.every, cron = line.cron, tz = line.tz, name = line.name, args = line.args, opts = opts }
  local register, message = schedule.prepare(queue, line.key, given, line.declared)
  if not register then
    check.misuse("%s", message)
  end
  return assert(register)
end

--- Checks a line that has a `kind`. It raises as a misuse.
---@param queue jobq.Queue
---@param line table
function queue_lines.check(queue, line)
  local kind =
    KINDS[check.value(line.kind, check.one_of("settings", "group", "schedule", "signal", "marker"), '"kind"')]
  for key, value in pairs(line) do
    if key ~= "kind" and not kind.keys[key] then
      check.misuse('unknown key "%s"', key)
    elseif key ~= "kind" then
      line[key] = EXACT[key] and value or unbox_all(value)
      check.value(line[key], kind.keys[key], ('"%s"'):format(key))
    end
  end
  for _, key in ipairs(kind.needs) do
    check.value(line[key], kind.keys[key], ('"%s"'):format(key))
  end
  if line.kind == "settings" then
    line.settings.foreign_options = line.settings.foreign_options and job_options.read(line.settings.foreign_options)
    settings.check(line.settings)
  elseif line.kind == "group" then
    group.check_overrides(line.settings or {})
  elseif line.kind == "schedule" then
    queue_lines.prepare_schedule(queue, line)
  elseif line.kind == "signal" then
    local words, problem = signal.encode(line.signal, line.value)
    if not words then
      check.misuse("%s", problem)
    end
  end
end

---@param queue jobq.Queue
---@param line table
---@return any ok
---@return string? message
---@return string? code
function queue_lines.store_signal(queue, line)
  local words = assert(signal.encode(line.signal, line.value))
  words[3] = ("%.0f"):format(line.sent_at * 1e6)
  words[4] = ("%.0f"):format(line.ends_at * 1e6)
  return queue._partitions:call({ script = "restore_signal", words = words, intent = "write", writes = true })
end

--- Writes the markers of some lines. A marker is on its job's partition, which a group picks, so where there may have
--- been one it goes on each.
---@param queue jobq.Queue
---@param lines table[] a few hundred at most
---@return true? ok
---@return string? message
---@return string? code
function queue_lines.store_markers(queue, lines)
  local partitions = queue._partitions
  for position, partition in ipairs(partitions.list) do
    local words = {}
    for _, line in ipairs(lines) do
      local id = core.check_id(line.marker)
      if line.grouped or partitions:of(id) == partition then
        words[#words + 1] = id
        words[#words + 1] = ("%.0f"):format((line.enqueued_at or os.time()) * 1e6)
      end
    end
    local call = { script = "restore_markers", words = words, position = position, intent = "write", writes = true }
    local ok, message, code = true, nil, nil ---@type any, string?, string?
    if words[1] then
      ok, message, code = partitions:call(call)
    end
    if not ok then
      return nil, message, code
    end
  end
  return true
end

return queue_lines
