-- Enqueues the lines of q:prepare, which may be for any queues.
local bulk = require("jobq.storage.bulk")
local check = require("jobq.util.check")
local core = require("jobq.core")
local prepared = require("jobq.queue.prepared")

local OPTIONS = { partial = check.boolean }
local CHUNK = 125 -- With `partial`, so many lines are read while Redis works on those before them.
local IS_OUTAGE = { unavailable = true, unknown = true }
local IS_FOR_GOOD = { invalid = true, too_big = true, conflict = true }

---@alias jobq.LineRefusal {message?: string, code?: string}

--- Some jobs of one queue.
---@class jobq.PreparedBatch: jobq.Encoded
---@field queue string
---@field positions integer[] of their lines

--- One call, and what has become of its lines by their positions.
---@class jobq.PreparedCall
---@field client jobq.Client
---@field lines string[]
---@field ids (string|false)[]
---@field statuses (string|false)[]
---@field refusals table<integer, jobq.LineRefusal>
---@field holds table<string, jobq.LineRefusal> by queue and group, why a job has to wait, and so the later ones too
---@field outage? jobq.LineRefusal
local Call = {}
Call.__index = Call

--- Sorts the good ones of some lines by queue, and gives the others their refusals.
---@param first integer
---@param last integer
---@return jobq.PreparedBatch[]
function Call:read(first, last)
  local batches, by_queue, field = {}, {}, { "jobq:token", "" }
  for position = first, last do
    local job, message, code = prepared.read(self.lines[position])
    self.ids[position] = job and job.id or false
    self.statuses[position] = false
    if job then
      local batch = by_queue[job.queue]
      if not batch then
        batch = { queue = job.queue, entry = "enqueue_prepared", ids = {}, encoded_jobs = {}, positions = {} }
        by_queue[job.queue] = batch
        table.insert(batches, batch)
      end
      local count = #batch.ids + 1
      field[2] = job.token
      batch.ids[count] = job.id
      batch.encoded_jobs[count] = job.encoded_job .. core.strlist(field)
      batch.positions[count] = position
    else
      self.refusals[position] = { message = message, code = code }
    end
  end
  return batches
end

---@param batch jobq.PreparedBatch
---@param i integer
---@return string
local function lane_of(batch, i)
  return batch.queue .. " " .. (core.job_group(batch.encoded_jobs[i]) or "")
end

--- Leaves in a batch the jobs that are still to be sent. It refuses those that wait behind an earlier failure.
---@param batch jobq.PreparedBatch
function Call:keep_unsent(batch)
  local ids, encoded_jobs, positions = {}, {}, {}
  for i, position in ipairs(batch.positions) do
    local is_settled = self.statuses[position] or self.refusals[position]
    local refusal = not is_settled and (self.outage or self.holds[lane_of(batch, i)])
    if refusal then
      self.refusals[position] = refusal
    elseif not is_settled then
      table.insert(ids, batch.ids[i])
      table.insert(encoded_jobs, batch.encoded_jobs[i])
      table.insert(positions, position)
    end
  end
  batch.ids = ids
  batch.encoded_jobs = encoded_jobs
  batch.positions = positions
end

--- Sends a batch, up to the first slice in which a job is refused. Returns its failure, unless that is such a refusal.
---@param batch jobq.PreparedBatch
---@return jobq.LineRefusal?
function Call:send(batch)
  local partitions = self.client:queue(batch.queue)._partitions
  local statuses, message, code, refusals, unconfirmed = bulk(partitions, batch, "stop")
  local failure = code and { message = message, code = code }
  if unconfirmed and code ~= "unknown" then
    failure = { message = unconfirmed, code = "unconfirmed" }
  elseif next(refusals) and not IS_OUTAGE[code] then
    failure = nil
  end
  for i, position in ipairs(batch.positions) do
    self.ids[position] = batch.ids[i]
    self.statuses[position] = statuses[i]
    local refusal = refusals[i] or failure and (unconfirmed or statuses[i] == "unknown" or not statuses[i]) and failure
    if refusal then
      self.refusals[position] = refusal
    end
    if refusal and not IS_FOR_GOOD[refusal.code] then
      self.holds[lane_of(batch, i)] = refusal
    end
  end
  return failure
end

--- Sends all of a batch that does not have to wait. A refusal ends each round, so that no job overtakes a refused one.
---@param batch jobq.PreparedBatch
function Call:send_around_refusals(batch)
  if self.outage or next(self.holds) then
    self:keep_unsent(batch)
  end
  while batch.ids[1] do
    local failure = self:send(batch)
    if failure and IS_OUTAGE[failure.code] then
      self.outage = { message = failure.message, code = "unavailable" }
    end
    self:keep_unsent(batch)
  end
end

---@param count integer
function Call:send_what_can_be(count)
  local unread, next_batches = 1, nil
  local function read_next()
    if not next_batches and unread <= count then
      next_batches = self:read(unread, math.min(unread + CHUNK - 1, count))
      unread = unread + CHUNK
    end
  end
  read_next()
  while next_batches do
    local batches = next_batches
    next_batches = nil
    for _, batch in ipairs(batches) do
      batch.meanwhile = read_next
      self:send_around_refusals(batch)
    end
    read_next()
  end
end

--- Returns the first refusal, with its line's number.
---@return jobq.LineRefusal?
function Call:first_refusal()
  for position = 1, next(self.refusals) and #self.ids or 0 do
    local refusal = self.refusals[position]
    if refusal then
      return { message = ("line %d: %s"):format(position, refusal.message), code = refusal.code }
    end
  end
end

---@param client jobq.Client
---@param lines string[]
---@param options? {partial?: boolean}
return function(client, lines, options)
  local self =
    setmetatable({ client = client, lines = lines, ids = {}, statuses = {}, refusals = {}, holds = {} }, Call)
  local count = 0
  for _ in next, check.value(lines, check.table, "the list of lines") do
    count = count + 1
  end
  if check.options(options, OPTIONS).partial then
    self:send_what_can_be(count)
    return self.ids, self.statuses, self.refusals
  end
  local batches = self:read(1, count)
  local failure = self:first_refusal()
  if failure then
    return nil, failure.message, failure.code
  end
  for _, batch in ipairs(batches) do
    failure = self:send(batch) or self:first_refusal()
    if failure then
      return nil, failure.message, failure.code, self.ids, self.statuses
    end
  end
  return self.ids, self.statuses
end
