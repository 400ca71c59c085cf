-- For tests: a private Redis, and a handler's call without any.
local Worker = require("jobq.worker")
local check = require("jobq.util.check")
local core = require("jobq.core")
local encoded = require("jobq.queue.enqueue").encoded
local outcome = require("jobq.worker.outcome")

local testing = { server = require("jobq.testing.server") }

local CALL_OPTIONS = { id = check.string, attempt = check.whole(1), cancelled = check.boolean }

--- The fields that Redis would hold for a job.
---@param encoded_job string
---@return string[]
local function stored_fields(encoded_job)
  local words = core.job_words(encoded_job)
  words[1] = "jobq:job" -- in place of the id, before the header
  return words
end

--- Runs one handler, through the argument encoding and the middleware.
---@param worker jobq.Worker
---@param name string
---@param args? table
---@param options? {id?: string, attempt?: integer, cancelled?: boolean}
---@return any result or nil
---@return string? message
---@return string? code "failed", "fatal", "later", or why the arguments were refused
---@return number? seconds of "later"
function testing.call(worker, name, args, options)
  if getmetatable(worker) ~= Worker.class then
    check.misuse("the first argument must be a worker")
  end
  local given, queue = check.options(options, CALL_OPTIONS), worker._queues[1].partitions.name
  local id, encoded_job, code = encoded(core.encode_job(queue, nil, name, args))
  if not id then
    return nil, encoded_job, code
  end
  local job = { id = given.id or id, name = name, queue = queue, attempt = given.attempt or 1 }
  setmetatable(job, {
    __index = {
      progress = function(_, value)
        local packed, message, why = core.pack(value, "progress")
        return packed and true, message, why
      end,
      cancelled = function()
        return given.cancelled == true
      end,
    },
  })
  local handler = worker._wrapped[name] or worker._wrapped["*"]
  local result = outcome.of_call(xpcall(handler, outcome.of_error, core.decode(stored_fields(encoded_job)).args, job))
  if result.kind == "done" then
    return result.result
  end
  return nil, result.message or ("put off for %g s"):format(result.seconds), result.kind, result.seconds
end

return testing
