-- The letters and fields that clients and scripts exchange. The scripts in src/scripts embed this file too.

--- What a worker asks of src/scripts/sync.lua.
---@class jobq.SyncRequest
---@field worker string
---@field lease number milliseconds
---@field interval number milliseconds until its next step, at most
---@field may_recover? boolean it has reached Redis for a whole lease, so the others have had time to come back
---@field shared? boolean it may be running other jobs beside those that it holds here
---@field renewing? boolean it does not know `shared`, which stays as it is
---@field unblock? boolean its blocked BLPOP has to end
---@field leaving? boolean it gives up its lease
---@field throttle? number milliseconds for which the partition is to start nothing
---@field want number jobs to claim; this field and the following are absent if it claims none
---@field need number of those, how many can start at once
---@field holding number jobs that it holds here and has not finished
---@field number number of the new claim
---@field alone? boolean it holds no other job, here or elsewhere
---@field run_length? number how many consecutive jobs of an ordered group it can take, for a batch handler
---@field start_within number milliseconds that it needs to start a job, under a rate limit
---@field job_time number microseconds that it needs beyond that, for each job that it claims ahead of `need`

---@class jobq.SyncReply
---@field now number Redis's time
---@field born string when a worker first saw this partition; another value means that Redis has lost it since
---@field results table<integer, string> by number, for each claim of the report; "" if the lease on it was lost
---@field ids? string those of the new claim, in MessagePack
---@field details? string[][] of a small claim: the fields and values of each job's hash, and none if that is gone
---@field adopted? table<integer, boolean> the positions of those that are adopted foreign jobs
---@field solo? boolean the next job has to run alone; it is in `ids` if the worker was alone
---@field consecutive? boolean the claim may have several jobs of one ordered group
---@field start_by? number a job of the claim that has not started by this time has to be handed back
---@field ready number jobs that are left, if the limits allow any
---@field limited? boolean jobs are left, and the limits of the queue or of their groups allow none
---@field wait number microseconds until there may be more
---@field watch? string a key to which other programs may push jobs
---@field returning? boolean|number jobs may be about to become ready again
---@field zones? string[] time zones whose offsets the worker has to store again
---@field has_steps? boolean the partition has that feature
---@field messages? boolean its outbox has some that are due
---@field recovered? number jobs taken back from workers that are gone

return {
  -- What an enqueue did with a job.
  STATUS = {
    queued = "q",
    duplicate = "d",
    replaced = "r",
    conflict = "c",
    full = "f",
    group_full = "g",
    wrong_type = "w",
  },
  -- What else an import can do with one: it was imported within the last day, or its record is past a limit.
  IMPORT_STATUS = { repeated = "i", outdated = "o" },

  -- What is reported of a run, always in lower case. src/worker/claims.h has those that the core writes.
  OUTCOME = {
    done = "d",
    done_with_record = "k",
    done_in_workflow = "r", -- It leaves no record, and has a memory or a parent.
    suspended = "w", -- It has reached job:sleep or job:await.
    failed = "f",
    fatal = "x",
    failed_together = "g", -- Its whole batch failed. If this is its last attempt, it runs alone once more.
    fatal_together = "h", -- Its whole batch was fatal, so it runs alone once more.
    later = "l",
    unhandled = "n", -- The worker has no handler for its name.
    throttled = "t",
    unstarted = "b",
    interrupted = "u", -- It outlasted the grace period, or was behind a failed job of its group in a batch.
    missing = "m", -- Its details are gone.
    crashed = "c", -- Its worker died with no other job.
    suspect = "s", -- Its worker died with several jobs.
  },

  -- What Redis made of an outcome.
  RESULT = {
    open = ".",
    cancelling = "?", -- It is still open, and has been cancelled.
    stale = "!", -- The worker's lease on it was lost.
    done = "D",
    retried = "R",
    dead = "X",
    postponed = "L",
    handed_back = "B",
    superseded = "S",
    cancelled = "C",
    lost = "M",
  },
}
