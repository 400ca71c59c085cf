-- Stores jobs together with what has happened to them so far.
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")

local import = {}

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
function import.pack(entry)
  local items, result = core.job_words(entry.encoded_job), entry.fields.result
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

--- Sends packed jobs, in one call for each partition. Each job gets its `letter`: see src/scripts/admin/import.lua.
---@param partitions jobq.Partitions
---@param jobs {id: string, group?: string, packed: string, letter?: string}[] a few hundred at most
---@param again? boolean also those that were imported within the last day
---@return true? ok
---@return string? message
---@return string? code
function import.send(partitions, jobs, again)
  for _, job in ipairs(jobs) do
    local refusal, why = hash_tags.job_refusal(partitions, job.id, job.group)
    if refusal then
      return nil, refusal, why
    end
  end
  for _, first in ipairs(jobs) do
    if not first.letter then
      local chosen
      local letters, message, code = partitions:with_schema("write", function(deadline)
        local partition, words = partition_of(partitions, first), { again and "again" or "once" }
        chosen = {}
        for _, job in ipairs(jobs) do
          if not job.letter and partition_of(partitions, job) == partition then
            chosen[#chosen + 1], words[#words + 1] = job, job.packed
          end
        end
        local request = partition:change("import", words)
        request.confirm = true
        local replies, message, code = partitions.router:finish(partitions.router:begin(request, deadline))
        if replies and replies.unconfirmed then
          return partition, nil, replies.unconfirmed, "unconfirmed"
        end
        return partition, replies and replies[1], message, code
      end)
      if not letters then
        return nil, message, code
      end
      for i, job in ipairs(chosen) do
        job.letter = letters:sub(i, i)
      end
    end
  end
  return true
end

return import
