-- Reading all of a queue's jobs for `jobq export`, and storing them for `jobq import`.
local import = require("jobq.storage.import")
local protocol = require("jobq.protocol.letters")
local reads = require("jobq.storage.reads")
local record = require("jobq.storage.record")
local status = require("jobq.storage.status")

local transfer = { pack = import.pack }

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
---@field keeps_place? true

---@param reply table
---@return jobq.ExportedRecord
local function to_record(reply)
  local job = record.verbatim(reply) --[[@as jobq.ExportedRecord]]
  local fields = record.fields(reply[3])
  job.expires_at = tonumber(fields["jobq:expires"]) and fields["jobq:expires"] / 1e6
  job.deadline_at = tonumber(fields["jobq:deadline"]) and fields["jobq:deadline"] / 1e6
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
---@return {jobs: jobq.ExportedRecord[], cursor?: string}?
---@return string? message
---@return string? code
function transfer.page(queue, state, cursor)
  return reads.page(queue._partitions, state, cursor, PAGE, to_record)
end

--- Gives each job that Redis has answered for a `status`. That of a refused one is its code, beside a `message`.
---@param queue jobq.Queue
---@param jobs {id: string, group?: string, packed: string, letter?: string, status?: string, message?: string}[]
---@param again? boolean
---@return true? ok
---@return string? message
---@return string? code
function transfer.store(queue, jobs, again)
  local ok, message, code = import.send(queue._partitions, jobs, again)
  for _, job in ipairs(jobs) do
    job.status = STATUSES[job.letter]
    if job.letter and not job.status then
      job.message, job.status = status.refusal(job.letter, job.id, queue.name)
    end
  end
  return ok, message, code
end

return transfer
