-- Which jobs a bulk change is about. Each part is "" for any, or "=" and the text that a job has to have.
local filter = {}

---@param job jobq.script.Job
---@param name string
---@param failure string
---@return boolean
function filter.matches(job, name, failure)
  return (name == "" or job.header.name == name:sub(2))
    and (failure == "" or redis.pcall("HGET", job.key, "jobq:error") == failure:sub(2))
end

return filter
