---@meta
-- The public API for editors: what the calls that inspect return. Times are Unix seconds.

---@alias jobq.api.State "waiting"|"delayed"|"blocked"|"running"|"dead"|"done"|"expired"|"cancelled"

--- Later releases may add reasons.
---@alias jobq.api.Reason string
---| "scheduled"
---| "debounce"
---| "backoff"
---| "later"
---| "unhandled"
---| "suspect"
---| "sleep"
---| "children"
---| "signal"
---| "limiter"

---@class jobq.api.Record
---@field id string
---@field queue? string only client:tagged gives it
---@field name string
---@field args table<string, any> nil only if the job is damaged, or too large for Redis to send
---@field opts jobq.api.JobOptions
---@field group? string
---@field meta? table
---@field tags? string[]
---@field state jobq.api.State
---@field reason? jobq.api.Reason why it is delayed or blocked
---@field limiter? string
---@field attempt integer
---@field enqueued_at number
---@field run_at number
---@field ended_at? number
---@field worker? string
---@field progress any
---@field result any
---@field error? string
---@field traceback? string
---@field history? jobq.api.PastRun[]
---@field steps? string[]
---@field checkpoints? {key: string, kind: string, state: string, ended_at?: number}[]
---@field signals? string[]
---@field timeout_at? number
---@field undos? {key: string, queue: string, id: string, state: string}[]
---@field parent? {queue: string, id: string}
---@field children? {total: integer, done: integer, failed: integer}
---@field unhandled_since? number
---@field omitted? {args?: true, result?: true, progress?: true}

---@class jobq.api.PastRun
---@field attempt integer
---@field ended_at number
---@field worker? string
---@field outcome "failed"|"timeout"|"crashed"|"interrupted"
---@field error? string
---@field step? string

---@class jobq.api.LogLine
---@field at number
---@field attempt integer
---@field message string

---@class jobq.api.Link
---@field queue string
---@field id string
---@field reason string
---@field message string
---@field ends_at? number

---@class jobq.api.Totals
---@field queued integer
---@field duplicates integer
---@field done integer
---@field retried integer
---@field died integer
---@field expired integer
---@field cancelled integer
---@field superseded integer
---@field lost integer
---@field discarded integer

---@class jobq.api.GroupStats
---@field waiting integer
---@field delayed integer
---@field blocked integer
---@field running integer
---@field paused boolean
---@field throttled_until? number
---@field oldest_age? number

---@class jobq.api.Stats: jobq.api.GroupStats
---@field dead integer
---@field workers integer
---@field groups integer
---@field totals jobq.api.Totals

---@class jobq.api.GroupRecord
---@field name string
---@field waiting integer
---@field running integer
---@field paused boolean
---@field throttled_until? number

---@class jobq.api.ScheduleRecord: jobq.api.Schedule
---@field key string
---@field next_at number
---@field declared? boolean
---@field held? boolean
