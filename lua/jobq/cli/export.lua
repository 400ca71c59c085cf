-- jobq export. It reads each state into a temporary file, and then writes those out. A job that has moved meanwhile is
-- read again by its id, so that it is written once. Only the ids of such jobs are held in memory, and those
-- of the kept records if they are too many for their index.
local Reader = require("jobq.inspect.transfer.reader")
local STATES = require("jobq.inspect.copies").STATES
local Spool = require("jobq.cli.spool")
local connection = require("jobq.cli.connection")
local exit = require("jobq.cli.exit")
local job_line = require("jobq.inspect.transfer.job_line")
local json = require("jobq.util.json")
local output = require("jobq.cli.output")
local queue_lines = require("jobq.inspect.transfer.queue_lines")
local workflow_line = require("jobq.inspect.transfer.workflow_line")

local command = {}

-- A delayed job becomes a waiting one without moving, so that state is read later.
local READ_IN_ORDER = { "running", "blocked", "delayed", "waiting", "dead", "done", "expired", "cancelled" }
local IS_KEPT = { done = true, expired = true, cancelled = true }
local MOST_INDEXED = 10000 -- The index of a kept state drops its oldest records past this.
local CLOCK_SLACK = 5 -- The nodes of a cluster may differ by this much.
local CHUNK_JOBS, CHUNK_BYTES, MAX_NAMED = 250, 1000000, 20

--- A job as it is to be written, apart from its text. One that is left out has none.
---@alias jobq.ExportItem {id: string, run_at?: number, problem?: string, cannot_move?: boolean}

---@class jobq.Export
---@field queue any
---@field reader jobq.ExportReader
---@field state? string the only one that is wanted
---@field spools table<string, jobq.Spool> by state
---@field moved table<string, "unwritten"|"asked"|"written"> by id
---@field moved_ids string[]
---@field may_lack_records? boolean
---@field written integer
---@field left_out integer
---@field unmovable integer
local Export = {}
Export.__index = Export

function command.describe(parser)
  parser:argument("queue")
  parser:argument("state", "Only the jobs in this state (default: all, and the settings)."):args("?"):choices(STATES)
end

---@param result any
---@param second any
---@return any result
---@return any second
function Export:unless_failed(result, second)
  if not result then
    exit.fail("stopped after %s, so the export is incomplete: %s", output.count(self.written, "job"), second)
  end
  return result, second
end

---@param job jobq.ExportedRecord
---@return jobq.ExportItem
---@return string[] texts
function Export:to_item(job)
  local item, line = { id = job.id, run_at = job.run_at }, job_line.from_record(job)
  if not job.args or job.omitted then
    item.problem = job.omitted and "Redis cannot send so much" or job.error
  elseif job_line.is_tied(job) then
    local found = self:unless_failed(workflow_line.write(self.reader.partitions, job))
    line.checkpoints, line.tie, item.problem = found.checkpoints, found.tie, found.problem
    item.cannot_move = job_line.cannot_move(line) and true
    self:unless_failed(self.reader:stay_open())
  end
  return item, { not item.problem and job_line.encode(line) or nil }
end

---@param state string
function Export:read(state)
  local spool, cursor, count = Spool.new(), nil, 0
  repeat
    local jobs
    jobs, cursor = self:unless_failed(self.reader:page(state, cursor))
    for _, job in ipairs(jobs) do
      spool:add(self:to_item(job))
    end
    count = count + #jobs
  until not cursor
  self.spools[state] = spool
  self.may_lack_records = self.may_lack_records or IS_KEPT[state] and count > MOST_INDEXED / 2
end

---@param id string
function Export:note_moved(id)
  if not self.moved[id] then
    self.moved[id] = "unwritten"
    table.insert(self.moved_ids, id)
  end
end

--- A running job may have been cancelled, and a delayed one may have come due. Neither is a move.
function Export:note_unsettled()
  local now = self:unless_failed(self.reader:now())
  for item in self.spools.delayed and self.spools.delayed:items() or next, {} do
    if item.run_at <= now + CLOCK_SLACK then
      self:note_moved(item.id)
    end
  end
  for item in self.spools.running and self.spools.running:items() or next, {} do
    self:note_moved(item.id)
  end
end

---@param item jobq.ExportItem
---@param texts string[]
---@param lines string[] gets its line
function Export:emit(item, texts, lines)
  if item.problem then
    self.left_out = self.left_out + 1
    return output.note("left out the job '%s': %s", item.id, item.problem)
  end
  self.written = self.written + 1
  lines[#lines + 1] = texts[1] .. "\n"
  self.unmovable = self.unmovable + (item.cannot_move and 1 or 0)
  if item.cannot_move and self.unmovable <= MAX_NAMED then
    output.note("the job '%s' cannot move: it has a live parent, child or undo", item.id)
  end
end

--- Writes items. In place of one that has moved come the copies that its id has now, unless those have been written.
---@param chunk [jobq.ExportItem, string[]][]
---@param is_late? boolean none of them was among the waiting jobs
function Export:write_chunk(chunk, is_late)
  local ids, lines = {}, {}
  for _, pair in ipairs(chunk) do
    if self.moved[pair[1].id] == "unwritten" then
      self.moved[pair[1].id] = "asked"
      ids[#ids + 1] = pair[1].id
    end
  end
  local copies = ids[1] and self:unless_failed(self.reader:copies_of(ids))
  for _, pair in ipairs(chunk) do
    local id = pair[1].id
    if not self.moved[id] then
      self:emit(pair[1], pair[2], lines)
    elseif self.moved[id] ~= "written" then
      self.moved[id] = "written"
      for _, job in ipairs(copies[id] or {}) do
        -- If it has never been delayed, it was handed back to the front of its group.
        local is_ahead = is_late and job.group and job.state == "waiting" and job.run_at == job.enqueued_at
        job.keeps_place = job.keeps_place or is_ahead or nil
        if job.state == (self.state or job.state) then
          local item, texts = self:to_item(job)
          self:emit(item, texts, lines)
        end
      end
    end
  end
  output.write(table.concat(lines))
end

---@param items fun(): jobq.ExportItem?, string[]
---@param is_late? boolean
function Export:write_all(items, is_late)
  local chunk, bytes = {}, 0
  for item, texts in items do
    chunk[#chunk + 1] = { item, texts }
    bytes = bytes + #(texts[1] or "")
    if #chunk == CHUNK_JOBS or bytes > CHUNK_BYTES then
      self:write_chunk(chunk, is_late)
      chunk, bytes = {}, 0
    end
  end
  self:write_chunk(chunk, is_late)
end

function Export:write_jobs()
  for _, state in ipairs(STATES) do
    if self.spools[state] then
      self:write_all(self.spools[state]:items(), state ~= "waiting")
    end
  end
  local position = 0
  self:write_all(function()
    position = position + 1
    return self.moved_ids[position] and { id = self.moved_ids[position] }, {}
  end, true)
end

---@param ... jobq.LineSource
function Export:write_lines(...)
  for _, source in ipairs(self.state and {} or { ... }) do
    self:unless_failed(source(self.queue, function(line)
      output.write(job_line.encode(line) .. "\n")
    end))
  end
end

--- Returns a text that changes when a job moves, or nil if workers may move one without changing it.
---@return string?
function Export:fingerprint()
  local stats = self:unless_failed(self.queue:stats())
  local is_still = stats.workers == 0 or stats.paused and stats.running + stats.delayed + stats.blocked == 0
  stats.totals.duplicates, stats.totals.queued = nil, nil
  return is_still and json.encode({ stats.totals, stats.running, stats.blocked }) or nil
end

--- Reads the jobs. Without a journal, nothing may move meanwhile.
function Export:read_jobs()
  local is_noted, refusal = self.reader:open_journal()
  local before = not is_noted and self:fingerprint()
  for _, state in ipairs(READ_IN_ORDER) do
    if state == (self.state or state) then
      self:read(state)
    end
  end
  for _, id in ipairs(is_noted and self:unless_failed(self.reader:close_journal()) or {}) do
    self:note_moved(id)
  end
  if not is_noted and not (before and before == self:fingerprint()) then
    exit.fail("the queue is being worked, and Redis will not note which jobs move, so stop its workers: %s", refusal)
  end
  self:note_unsettled()
  if self.may_lack_records then
    self:unless_failed(self.reader:each_kept_id(function(id)
      self:note_moved(id)
    end))
  end
end

function command.run(args, options)
  local queue = connection.queue(options, args.queue)
  local self = setmetatable({ queue = queue, reader = Reader.new(queue), state = args.state }, Export)
  self.spools, self.moved, self.moved_ids = {}, {}, {}
  self.written, self.left_out, self.unmovable = 0, 0, 0
  self:read_jobs()
  self:write_lines(queue_lines.settings, queue_lines.groups, queue_lines.schedules, queue_lines.signals)
  self:write_jobs()
  self:write_lines(queue_lines.markers)
  output.note("exported %s", output.count(self.written, "job"))
  if self.unmovable > 0 then
    output.note("an import will leave out %s: let such workflows end first", output.count(self.unmovable, "job"))
  end
  return self.left_out + self.unmovable > 0 and exit.FAILURE or exit.OK
end

return command
