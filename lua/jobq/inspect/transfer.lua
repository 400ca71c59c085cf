-- Reading all of a queue's jobs for `jobq export`, and storing them for `jobq import`.
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local list = require("jobq.queue.list")
local protocol = require("jobq.protocol.letters")
local record = require("jobq.queue.record")
local status = require("jobq.storage.status")

local transfer = {}

local PAGE = 500
local STATUSES = {
  [protocol.STATUS.queued] = "imported",
  [protocol.STATUS.duplicate] = "duplicate",
  [protocol.IMPORT_STATUS.repeated] = "repeated",
  [protocol.IMPORT_STATUS.outdated] = "outdated",
}

---@class jobq.ExportedRecord: jobq.Record
---@field expires_at? number
---@field deadline_at? number
---@field replaced_at? number
---@field keeps_place? true
---@field started? true a handler has begun it, so its endless marker stays

---@param reply table
---@return jobq.ExportedRecord
local function to_record(reply)
  local job = record.verbatim(reply) --[[@as jobq.ExportedRecord]]
  local fields = record.fields(reply[3])
  job.expires_at = tonumber(fields["jobq:expires"]) and fields["jobq:expires"] / 1e6
  job.deadline_at = tonumber(fields["jobq:deadline"]) and fields["jobq:deadline"] / 1e6
  job.replaced_at = tonumber(fields["jobq:replaced"]) and fields["jobq:replaced"] / 1e6
  job.started = fields["jobq:started"] and true
  -- A job that has run keeps the rank that it had before its wait. One that has only waited gets its rank afterwards.
  local has_run = job.state == "running"
    or (tonumber(fields["jobq:rank"]) or math.huge) < (tonumber(fields["jobq:run_at"]) or 0)
      and (job.attempt > 0 or not job.opts.debounce)
  job.keeps_place = job.group and has_run and not job.ended_at or nil
  return job
end

---@param queue jobq.Queue
---@param state string
---@param cursor? string
---@return jobq.ExportedRecord[]? jobs
---@return string? cursor_or_message
---@return string? code
function transfer.page(queue, state, cursor)
  return list.page(queue._partitions, { state = state, cursor = cursor, limit = PAGE, to_record = to_record })
end

---@class jobq.ImportEntry
---@field id string
---@field group? string
---@field encoded_job string
---@field fields table<string, string|false> reserved ones, without their prefix
---@field ending? string its state, if it is no longer live

--- Returns the MessagePack array that the script reads. Its items are packed one by one, because a job and its result
--- may each be as large as one value can be.
---@param entry jobq.ImportEntry
---@return string
function transfer.pack(entry)
  local items = core.job_words(entry.encoded_job)
  local result = entry.fields.result
  entry.fields.result = nil
  table.insert(items, 1, { ending = entry.ending, fields = entry.fields })
  table.insert(items, 2, result or false)
  local count = #items
  for i, item in ipairs(items) do
    items[i] = assert(core.pack(item, "the job"))
  end
  local size =
    { math.floor(count / 2 ^ 24), math.floor(count / 2 ^ 16) % 256, math.floor(count / 256) % 256, count % 256 }
  return "\221" .. string.char(size[1], size[2], size[3], size[4]) .. table.concat(items)
end

---@param partitions jobq.Partitions
---@param job {id: string, group?: string}
---@return jobq.Partition
local function partition_of(partitions, job)
  return job.group and partitions:of_group(job.group) or partitions:of(job.id)
end

---@alias jobq.PackedJob {id: string, group?: string, packed: string, letter?: string}

--- Sends the unanswered jobs that belong on the same partition as `first`, and gives each its `letter`.
---@param partitions jobq.Partitions
---@param jobs jobq.PackedJob[]
---@param first jobq.PackedJob
---@param again? boolean
local function send_with(partitions, jobs, first, again)
  return partitions:with_schema("write", function(deadline)
    local partition = partition_of(partitions, first)
    local words = { again and "again" or "once" }
    local chosen = {}
    for _, job in ipairs(jobs) do
      if not job.letter and partition_of(partitions, job) == partition then
        chosen[#chosen + 1] = job
        words[#words + 1] = job.packed
      end
    end
    local request = partition:change("import", words)
    request.confirm = true
    local replies, message, code = partitions.router:finish(partitions.router:begin(request, deadline))
    if not replies then
      return partition, nil, message, code
    elseif replies.unconfirmed then
      return partition, nil, replies.unconfirmed, "unconfirmed"
    end
    for i, job in ipairs(chosen) do
      job.letter = replies[1]:sub(i, i)
    end
    return partition, true
  end)
end

--- Sends packed jobs, in one call for each partition.
---@param partitions jobq.Partitions
---@param jobs jobq.PackedJob[] a few hundred at most
---@param again? boolean also those that were imported within the last day
---@return true? ok
---@return string? message
---@return string? code
local function send_all(partitions, jobs, again)
  for _, job in ipairs(jobs) do
    local refusal, why = hash_tags.job_refusal(partitions, job.id, job.group)
    if refusal then
      return nil, refusal, why
    end
  end
  for _, job in ipairs(jobs) do
    if not job.letter then
      local ok, message, code = send_with(partitions, jobs, job, again)
      if not ok then
        return nil, message, code
      end
    end
  end
  return true
end

--- Gives each job that Redis has answered for a `status`. That of a refused one is its code, beside a `message`.
---@param queue jobq.Queue
---@param jobs {id: string, group?: string, packed: string, letter?: string, status?: string, message?: string}[]
---@param again? boolean
---@return true? ok
---@return string? message
---@return string? code
function transfer.store(queue, jobs, again)
  local ok, message, code = send_all(queue._partitions, jobs, again)
  for _, job in ipairs(jobs) do
    job.status = STATUSES[job.letter]
    if job.letter and not job.status then
      job.message, job.status = status.refusal(job.letter, job.id, queue.name)
    end
  end
  return ok, message, code
end

return transfer
