-- Reads a queue's jobs for `jobq export`: state by state, and then by id those that have moved meanwhile.
local core = require("jobq.core")
local list = require("jobq.queue.list")
local record = require("jobq.queue.record")
local scan = require("jobq.storage.scan")
local settings = require("jobq.queue.settings")
local story = require("jobq.queue.story")

local PAGE = 500
local RENEW_AFTER = 10
local LOST = "Redis has lost the export's note of the jobs that move, or the queue's partitions have changed"

---@class jobq.ExportedRecord: jobq.Record
---@field expires_at? number
---@field deadline_at? number
---@field replaced_at? number
---@field keeps_place? true
---@field started? true a handler has begun it, so its endless marker stays
---@field log? jobq.LogLine[]
---@field step_failures? integer
---@field token? string of its checkpoints
---@field parent_field? string its field jobq:parent

---@class jobq.ExportReader
---@field partitions jobq.Partitions
---@field journal? string its name, while it is open; see src/scripts/features/export/journal.lua
---@field renewed_at number
local Reader = {}
Reader.__index = Reader

---@param reply table
---@return jobq.ExportedRecord
local function to_record(reply)
  local job = record.verbatim(reply) --[[@as jobq.ExportedRecord]]
  local fields = record.fields(reply[3])
  job.expires_at = tonumber(fields["jobq:expires"]) and fields["jobq:expires"] / 1e6
  job.deadline_at = tonumber(fields["jobq:deadline"]) and fields["jobq:deadline"] / 1e6
  job.replaced_at = tonumber(fields["jobq:replaced"]) and fields["jobq:replaced"] / 1e6
  job.started = fields["jobq:started"] and true
  job.log = fields["jobq:log"] and story.read_log(fields["jobq:log"])
  job.step_failures = tonumber(fields["jobq:step_failures"])
  job.token = fields["jobq:memory"]
  job.parent_field = fields["jobq:parent"]
  -- A job that has run keeps the rank that it had before its wait. One that has only waited gets its rank afterwards.
  local has_run = job.state == "running"
    or (tonumber(fields["jobq:rank"]) or math.huge) < (tonumber(fields["jobq:run_at"]) or 0)
      and (job.attempt > 0 or not job.opts.debounce)
  job.keeps_place = job.group and has_run and not job.ended_at or nil
  return job
end

---@param queue jobq.Queue
---@return jobq.ExportReader
function Reader.new(queue)
  return setmetatable({ partitions = queue._partitions, renewed_at = core.now() }, Reader)
end

---@param action string
---@return true? ok
---@return string? message
---@return string? code
function Reader:tell_journal(action)
  local replies, message, code = self.partitions:each({ script = "journal", words = { action, self.journal } })
  for _, reply in ipairs(replies or {}) do
    if reply == 0 then
      return nil, LOST, "not_found"
    end
  end
  self.renewed_at = core.now()
  return replies and true, message, code
end

--- Has Redis note the jobs that move from now on. That needs the right to write, and a queue that exists.
---@return true? ok
---@return string? message
---@return string? code
function Reader:open_journal()
  local ok, message, code = settings.read(self.partitions, "read") ---@type any, string?, string?
  if ok then
    self.journal = "x" .. core.token():sub(1, 12)
    ok, message, code = self:tell_journal("open")
  end
  self.journal = ok and self.journal or nil
  return ok, message, code
end

--- Returns the ids of the jobs that have moved since the journal was opened.
---@return string[]? ids
---@return string? message
---@return string? code
function Reader:close_journal()
  local ids = {}
  local ok, message, code = self:tell_journal("close")
  if ok then
    ok, message, code = self.partitions:walk({ script = "moved", words = { self.journal } }, function(reply)
      table.move(reply[1], 1, #reply[1], #ids + 1, ids)
      return self:stay_open()
    end)
  end
  if ok then
    ok, message, code = self:tell_journal("remove")
  end
  self.journal = nil
  return ok and ids, message, code
end

---@return true? ok
---@return string? message
---@return string? code
function Reader:stay_open()
  if self.journal and core.now() > self.renewed_at + RENEW_AFTER then
    return self:tell_journal("renew")
  end
  return true
end

---@return number? seconds by Redis's clock
---@return string? message
---@return string? code
function Reader:now()
  local reply, message, code = self.partitions:call({ script = "clock" })
  return reply and reply[1] / 1e6, message, code
end

---@param state string
---@param cursor? string
---@return jobq.ExportedRecord[]? jobs
---@return string? cursor_or_message
---@return string? code
function Reader:page(state, cursor)
  local ok, message, code = self:stay_open()
  if not ok then
    return nil, message, code
  end
  return list.page(self.partitions, { state = state, cursor = cursor, limit = PAGE, to_record = to_record })
end

--- Scans for the records of jobs that are done, expired or cancelled.
---@param visit fun(id: string)
---@return true? ok
---@return string? message
---@return string? code
function Reader:each_kept_id(visit)
  local partitions = self.partitions
  local pattern = ("%s:{%s[#}]*finished:*"):format(partitions.router.config.prefix, partitions.name)
  return scan.each(partitions.router, pattern, function(keys)
    for _, key in ipairs(keys) do
      local id = key:match("^[^}]*}:finished:(.+)$")
      if id then
        visit(id)
      end
    end
    return true
  end)
end

--- Returns by id the copies that some ids have now, in whatever state.
---@param ids string[] a few hundred at most
---@return table<string, jobq.ExportedRecord[]>?
---@return string? message
---@return string? code
function Reader:copies_of(ids)
  local found = {}
  local ok, message, code = self.partitions:walk({ script = "copies_of", words = ids }, function(reply)
    for _, entry in ipairs(reply[1]) do
      found[entry[1]] = found[entry[1]] or {}
      table.insert(found[entry[1]], (to_record(entry)))
    end
    return true
  end)
  return ok and found, message, code
end

return Reader
