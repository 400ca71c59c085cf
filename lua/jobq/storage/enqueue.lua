-- Sends one encoded job. In nginx it shares a script call with those of other requests.
local core = require("jobq.core")
local hash_tags = require("jobq.storage.hash_tags")
local runtime = require("jobq.runtime")
local status = require("jobq.storage.status")

local pipeline = ngx and require("jobq.storage.pipeline")

---@param partitions jobq.Partitions
---@param id string
---@param encoded_job string
---@return string? id
---@return string? status_or_message
---@return string? code
---@return string? id if the job may be stored in spite of the failure
return function(partitions, id, encoded_job)
  local router = partitions.router
  runtime.current() -- raises in a phase of nginx that cannot wait, before the job is handed to a timer
  if core.has_brace(encoded_job) then
    local refusal, why = hash_tags.job_refusal(partitions, id, core.job_group(encoded_job))
    if refusal then
      return nil, refusal, why
    end
  end
  local letter, message, code = partitions:with_schema("write", function(deadline)
    local partition = partitions:of_new_job(id, encoded_job)
    if runtime.in_nginx() then
      local letter, message, code = pipeline(router, partition, encoded_job, deadline)
      if letter ~= false then
        return partition, letter, message, code
      end
    end
    local replies, message, code = router:finish(router:begin((partition:slice({ encoded_job }, 1)), deadline))
    return partition, replies and status.letter(replies[1], 1), message or replies and replies.unconfirmed, code
  end)
  if not letter then
    return nil, message, code, code == "unknown" and id or nil
  elseif not status.ACCEPTED[letter] then
    return nil, status.refusal(letter, id, partitions.name)
  elseif message then
    return nil, message, "unconfirmed", id
  end
  return id, status.ACCEPTED[letter]
end
