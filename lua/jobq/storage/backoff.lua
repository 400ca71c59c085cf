-- Walking through the delayed jobs whose last run failed, and promoting some of them.
local backoff = {}

local PROMOTE_STEP = 250

---@class jobq.BackoffJob
---@field id string
---@field state "delayed"
---@field run_at number
---@field name string
---@field error string
---@field partition integer its position in the list

---@param partitions jobq.Partitions
---@param most? integer look at only about this many delayed jobs: the soonest of each partition
---@param visit fun(job: jobq.BackoffJob)
---@return {partial: boolean}? walk
---@return string? message
---@return string? code
function backoff.scan(partitions, most, visit)
  local i, cursor, seen, partial = 1, "", 0, false
  while partitions.list[i] do
    local reply, message, code = partitions:call_at(i, function(partition)
      return partition:request("backoff", { cursor })
    end)
    if not reply then
      return nil, message, code
    end
    local words = reply[1]
    for at = 1, #words, 4 do
      local id, run_at, name, failure = words[at], words[at + 1] / 1e6, words[at + 2], words[at + 3]
      visit({ id = id, state = "delayed", run_at = run_at, name = name, error = failure, partition = i })
    end
    cursor, seen = reply[2], seen + reply[3]
    if cursor == "" or most and seen >= most / #partitions.list then
      i, cursor, seen, partial = i + 1, "", 0, partial or cursor ~= ""
    end
  end
  return { partial = partial }
end

---@param partitions jobq.Partitions
---@param jobs jobq.BackoffJob[] in the order of the walk
---@return integer? promoted
---@return string? message
---@return string? code
function backoff.promote(partitions, jobs)
  local count, ids = 0, {}
  for i, job in ipairs(jobs) do
    ids[#ids + 1] = job.id
    if #ids == PROMOTE_STEP or not jobs[i + 1] or jobs[i + 1].partition ~= job.partition then
      local reply, message, code = partitions:call_at(job.partition, function(partition)
        return partition:change("promote", ids)
      end)
      if not reply then
        return nil, ("stopped after %d of the jobs: %s"):format(count, message), code
      end
      count, ids = count + (type(reply) == "number" and reply or 0), {}
    end
  end
  return count
end

return backoff
