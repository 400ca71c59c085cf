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
---@field patience? number microseconds for which its next offer stands, since it has come too late for one

---@class jobq.Probe
---@field subject string a letter of SUBJECT, and the token of a waiter or the id of a grant
---@field run jobq.RunAddress
---@field wakes? boolean the waiter's turn has come
---@field version? number the waiter's; a verdict on another is out of date
---@field is_doubted? boolean the last verdict on the grant was `silent`
---@field verdict? string

---@class jobq.AcquireRequest
---@field grant string an id for what it gets
---@field token string
---@field run jobq.RunAddress
---@field lease number microseconds
---@field margin number microseconds in which the handler will have the answer
---@field wants jobq.Want[]
---@field replayed? jobq.Want[]|false with those of the run's earlier calls, if any; false if it cannot have all that
---@field lane string a SHA-1 of its partition and its group
---@field number? number that of its ticket
---@field patience? number that of its ticket
---@field is_early? boolean it is a replay, and the call that waited is yet to come
---@field released? string[] grants that its worker gives back

---@class jobq.AcquireReply
---@field wait? number microseconds until a worker has to tend the limiters
---@field margin? number of a grant that counts against a rate: the microseconds in which it has to be used
---@field obstacle? string the limiter that holds the job up
---@field number? number the job's place
---@field patience? number for its ticket

---@class jobq.TendRequest
---@field released string[] grants
---@field verdicts jobq.Probe[]
---@field withdrawn string[] the tokens of jobs that no longer wait
---@field audited string[] the tokens of jobs that do

---@class jobq.TendReply
---@field wait? number microseconds until more is due
---@field probes jobq.Probe[]
---@field unknown string[] those of the audited that are in no line

return {
  TAG = "#limiters", -- No queue can have this hash tag.
  TOKEN_DIGITS = 32,

  SUBJECT = { gate = "g", waiter = "w", grant = "h" },

  VERDICT = {
    alive = "a", -- The run goes on, the job waits, or it has just been woken.
    silent = "s", -- The lease of the run's worker has ended, and its job has not been recovered yet.
    idle = "i", -- The job is ready, and nothing is about to fetch it.
    halted = "p", -- The same, and its queue is paused, is throttled or has no worker.
    gone = "x",
  },
}
