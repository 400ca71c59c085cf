-- Stores the jobs of `jobq import`.
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local protocol = require("jobq.protocol.letters")
local status = require("jobq.storage.status")

local store = {}

local STAGED_WORDS, STAGED_BYTES = 2000, 1000000
local STATUSES = {
  [protocol.STATUS.queued] = "imported",
  [protocol.STATUS.duplicate] = "duplicate",
  [protocol.IMPORT_STATUS.repeated] = "repeated",
  [protocol.IMPORT_STATUS.outdated] = "outdated",
  [protocol.IMPORT_STATUS.displaced] = "displaced",
  [protocol.IMPORT_STATUS.unstaged] = "unstaged",
}

---@class jobq.ImportEntry
---@field id string
---@field group? string
---@field encoded_job string
---@field fields table<string, string|false> reserved ones, without their prefix
---@field ending? string its state, if it is no longer live
---@field checkpoints? string[] the fields and values of their hash

--- Returns the MessagePack array that the script reads. Its items are packed one by one, because a job and its result
--- may each be as large as one value can be.
---@param entry jobq.ImportEntry
---@return string
function store.pack(entry)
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

--- Sends a job's checkpoints ahead of it.
---@param queue jobq.Queue
---@param job {id: string, group?: string, token: string}
---@param words string[] fields and values
---@return true? ok
---@return string? message
---@return string? code
function store.stage(queue, job, words)
  local partitions, at = queue._partitions, 1
  while words[at] do
    local slice, bytes = { job.token, at == 1 and "first" or "further" }, 0
    while words[at] and #slice < STAGED_WORDS and bytes < STAGED_BYTES do
      table.move(words, at, at + 1, #slice + 1, slice)
      bytes = bytes + #words[at + 1]
      at = at + 2
    end
    local call = { script = "stage_checkpoints", words = slice, intent = "write", writes = true }
    call.position = partition_of(partitions, job).index + 1
    local ok, message, code = partitions:call(call)
    if not ok then
      return nil, message, code
    end
  end
  return true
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
function store.jobs(queue, jobs, again)
  local ok, message, code = send_all(queue._partitions, jobs, again)
  for _, job in ipairs(jobs) do
    job.status = STATUSES[job.letter]
    if job.letter and not job.status then
      job.message, job.status = status.refusal(job.letter, job.id, queue.name)
    end
  end
  return ok, message, code
end

return store
