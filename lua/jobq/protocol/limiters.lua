-- What clients and scripts agree on about limiters. The scripts in src/scripts embed this file too.
--
-- All limiters of a prefix are in one slot, so that one script decides. The jobs that wait are on their own partitions.
-- A worker carries *probes* from the limiters to those partitions, and their *verdicts* back.

--- What a job wants of one key of a limiter. It brings the limits along, since those come from its worker's code.
---@class jobq.Want
---@field gate string the SHA-1 of the limiter's name and the key
---@field name string
---@field key string "" for none
---@field cost number
---@field concurrency? number
---@field n? number of its rate
---@field per? number microseconds

--- One run of a job.
---@class jobq.RunAddress
---@field address string of its partition
---@field id string
---@field worker string
---@field claim number

--- What a job that has had to wait keeps, in MessagePack, until a run gets past that call.
---@class jobq.Ticket
---@field token string names the copy: its idempotency key
---@field number number its place in every line, the lowest first
---@field calls number how many calls of job:acquire a replay makes, up to the one that waited
---@field name string of the limiter that held it up

---@class jobq.Probe
---@field subject string a letter of SUBJECT, and the token of a waiter or the id of a grant
---@field run jobq.RunAddress
---@field wakes? boolean the waiter's turn has come
---@field version? number the waiter's; a verdict on another is out of date
---@field is_doubted? boolean the last verdict on the grant was `silent`
---@field verdict? string

return {
  TAG = "#limiters", -- No queue can have this hash tag.
  TOKEN_DIGITS = 32,

  SUBJECT = { gate = "g", waiter = "w", grant = "h" },

  VERDICT = {
    alive = "a", -- The run goes on, the job waits, or it has just been woken.
    silent = "s", -- The lease of the run's worker has ended, and its job has not been recovered yet.
    idle = "i", -- The job is ready, and nothing is about to fetch it.
    gone = "x",
  },
}
